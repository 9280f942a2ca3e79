---
- name: Stop the service and remove its units
  homeiq_executor_switch:
    units: "{{ homeiq_executor_units }}"
    files:
      - path: /etc/systemd/system/homeiq-executor.service
      - path: /etc/systemd/system/homeiq-executor-launcher.service
      - path: /etc/systemd/system/homeiq-executor-host.service
      - path: /etc/systemd/system/{{ homeiq_executor_slice }}
      - path: /etc/logrotate.d/homeiq-executor
      - path: "{{ homeiq_executor_command }}"

- name: Give the programs back to the clone
  when: homeiq_executor_house.reports is defined and not ansible_check_mode
  block:
    - name: Take the programs out of the store
      homeiq_executor_programs:
        state_dir: "{{ homeiq_executor_state_dir }}"
      no_log: true
      failed_when: false
      register: homeiq_executor_taken

    - name: Check that they could be read
      ansible.builtin.assert:
        quiet: true
        that: homeiq_executor_taken.content is defined
        fail_msg: "{{ homeiq_executor_taken.msg | default('') }}"

    - name: Hand them to the clone
      ansible.builtin.copy:
        dest: "{{ homeiq_executor_house.reports }}/programs.base64"
        mode: "0600"
        content: "{{ homeiq_executor_taken.content }}"
      delegate_to: localhost
      become: false
      no_log: true

- name: Remove the releases, settings and secrets
  ansible.builtin.file:
    path: "{{ item }}"
    state: absent
  loop:
    - "{{ homeiq_executor_home }}"
    - "{{ homeiq_executor_etc }}"

# The service's user is about to be removed, and a later user with the same uid could read these
# files. If the service is installed again, systemd gives them back to its user.
- name: Hand the audit log, the kept runs and the programs to root
  ansible.builtin.file:
    path: "{{ item }}"
    owner: root
    group: root
    recurse: true
    follow: false
  loop: "{{ homeiq_executor_host.data }}"

- name: Remove the service's user
  ansible.builtin.user:
    name: "{{ homeiq_executor_user }}"
    state: absent
