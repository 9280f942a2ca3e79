---
- name: Make a bundle for the host's Python
  ansible.builtin.command:
    argv: "{{ homeiq_executor_bundle_command + ['--python', homeiq_executor_host.python] }}"
  environment: "{{ homeiq_executor_additions }}"
  delegate_to: localhost
  become: false
  check_mode: false
  changed_when: false
  register: homeiq_executor_made
  when: homeiq_executor_bundle | length == 0

- name: Read the bundle
  vars:
    homeiq_executor_path: >-
      {{ (homeiq_executor_bundle or homeiq_executor_made.stdout) | expanduser | realpath }}
    homeiq_executor_read: tar -xzOf {{ homeiq_executor_path | quote }} --occurrence bundle.json
  ansible.builtin.set_fact:
    homeiq_executor_archive: "{{ homeiq_executor_path }}"
    homeiq_executor_sha256: >-
      {{ lookup('ansible.builtin.file', homeiq_executor_path ~ '.sha256') | split | first }}
    homeiq_executor_about: "{{ lookup('ansible.builtin.pipe', homeiq_executor_read) | from_json }}"

- name: Check the bundle's age
  ansible.builtin.assert:
    quiet: true
    that: "'STATE_DIR' in homeiq_executor_about.settings"
    fail_msg: >-
      The bundle is too old for this playbook. Deploy it from a clone of the commit that made it.

- name: Check the bundle's Python
  ansible.builtin.assert:
    quiet: true
    that: homeiq_executor_about.python == homeiq_executor_host.python
    fail_msg: >-
      The bundle is for Python {{ homeiq_executor_about.python }}. Make one with
      `homeiq-executor bundle --python {{ homeiq_executor_host.python }}`.

- name: Check the bundle's Firecracker
  ansible.builtin.assert:
    quiet: true
    that: homeiq_executor_about.supported or homeiq_executor_allow_unsupported_firecracker | bool
    fail_msg: >-
      The bundle holds Firecracker {{ homeiq_executor_about.images.firecracker }}, which is out of
      support here. Make one without --test-firecracker and FIRECRACKER_DIR.

- name: Check the names of the settings
  vars:
    homeiq_executor_unknown: >-
      {{ homeiq_executor_chosen | list | difference(homeiq_executor_free_settings) }}
  ansible.builtin.assert:
    quiet: true
    that: homeiq_executor_unknown | length == 0
    fail_msg: >-
      homeiq_executor_settings cannot hold {{ homeiq_executor_unknown | join(', ') }}: it is
      misspelt, is newer than this bundle, or has a variable of its own. It takes
      {{ homeiq_executor_free_settings | join(', ') }}.

- name: Check the size for files
  ansible.builtin.assert:
    quiet: true
    that:
      - homeiq_executor_files_size is match('(?i)(\d[\d_]*|\d*\.?\d+ *(b|bit|[kmgtpe](i?b(it)?)?))$')
      - homeiq_executor_files_mb | int > 0
    fail_msg: MAX_FILES_BYTES in homeiq_executor_settings is not a size such as 32MiB.
  when: not homeiq_executor_strict

- name: Check the disk
  ansible.builtin.assert:
    quiet: true
    that: homeiq_executor_host.free_mb >= 2 * homeiq_executor_about.unpacked_mb
    fail_msg: >-
      {{ homeiq_executor_home }} has {{ homeiq_executor_host.free_mb }} MB free, and a release
      needs {{ 2 * homeiq_executor_about.unpacked_mb }} MB. Make room.
  when: homeiq_executor_about.release not in homeiq_executor_host.releases
