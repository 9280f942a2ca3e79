---
- name: Provision the executor
  hosts: all
  gather_facts: false
  # One host at a time, and none after one that fails
  serial: 1
  any_errors_fatal: true
  pre_tasks:
    # Root needs no sudo, and a bare Debian has none.
    - name: See who logs in
      ansible.builtin.raw: id -u
      register: login
      check_mode: false
      changed_when: false
  roles:
    - role: homeiq_executor
      become: "{{ login.stdout_lines | last != '0' }}"
