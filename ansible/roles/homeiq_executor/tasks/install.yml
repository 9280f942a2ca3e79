---
- name: Install the distribution's packages
  ansible.builtin.apt:
    name: "{{ homeiq_executor_host.missing_packages }}"
    install_recommends: false
    update_cache: true
  when: homeiq_executor_host.missing_packages | length > 0

# Debian keeps microcode in non-free-firmware. Without that source we go on, and `doctor` warns.
- name: Install the CPU's microcode
  ansible.builtin.apt:
    name: "{{ homeiq_executor_host.missing_microcode }}"
    cache_valid_time: 86400
  register: homeiq_executor_microcode
  failed_when:
    - homeiq_executor_microcode is failed
    - homeiq_executor_microcode.msg is not search('No package matching|no installation candidate')
  when: homeiq_executor_host.missing_microcode | length > 0

- name: Add the service's user
  ansible.builtin.user:
    name: "{{ homeiq_executor_user }}"
    system: true
    home: /nonexistent
    create_home: false
    shell: /usr/sbin/nologin

- name: Make room for the callers that are added on the host
  when: not ansible_check_mode and 'CALLERS_FILE' in homeiq_executor_about.settings
  block:
    - name: Make the settings' folder
      ansible.builtin.file:
        path: "{{ homeiq_executor_etc }}"
        state: directory
        mode: "0755"

    - name: Start the callers' file, unless there is one
      ansible.builtin.copy:
        dest: "{{ homeiq_executor_etc }}/callers.yaml"
        content: "# Edited by `homeiq-executor callers`. A deployment keeps it.\nversion: 1\n"
        force: false
        group: "{{ homeiq_executor_user }}"
        mode: "0640"

- name: Add the release
  when: homeiq_executor_about.release not in homeiq_executor_host.releases
  block:
    - name: Upload the bundle
      ansible.builtin.copy:
        src: "{{ homeiq_executor_archive }}"
        dest: "{{ homeiq_executor_home }}/incoming/"
        mode: "0600"
        directory_mode: "0755"

    # The folder is renamed last, after a sync, so a half-unpacked release is never used.
    - name: Check and unpack the bundle
      ansible.builtin.shell:
        executable: /bin/bash
        cmd: |
          set -euo pipefail
          umask 022
          cd {{ homeiq_executor_home }}/incoming
          trap 'rm -rf {{ homeiq_executor_home }}/incoming' EXIT
          archive={{ homeiq_executor_archive | basename | quote }}
          if ! sha256sum --check --status <<< {{ homeiq_executor_sha256 | quote }}"  $archive"; then
            echo "$archive does not match its checksum. Delete it and make it again." >&2
            exit 1
          fi
          rm -rf tree
          mkdir -p tree ../releases
          tar -xzf "$archive" -C tree
          {% if not homeiq_executor_about.compiled %}
          tree/bin/python -I -m compileall -q -j 0 -x /homeiq_executor/examples/ tree/lib
          {% endif %}
          sync --file-system tree
          mv -T tree {{ homeiq_executor_release | quote }}
        creates: "{{ homeiq_executor_release }}"
