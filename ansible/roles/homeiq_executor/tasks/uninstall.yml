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

- name: Remove the releases, settings and secrets
  ansible.builtin.file:
    path: "{{ item }}"
    state: absent
  loop:
    - "{{ homeiq_executor_home }}"
    - "{{ homeiq_executor_etc }}"

# Otherwise it would fall to the next user who is given the same uid.
- name: Hand the audit log to root
  ansible.builtin.file:
    path: "{{ homeiq_executor_logs }}"
    owner: root
    group: root
    recurse: true
    follow: false
  when: homeiq_executor_host.has_logs

- name: Remove the service's user
  ansible.builtin.user:
    name: "{{ homeiq_executor_user }}"
    state: absent
