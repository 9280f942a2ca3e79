---
- name: Provision the executor
  hosts: all
  gather_facts: false
  # Deploy to one host at a time, and stop at the first failure.
  serial: 1
  any_errors_fatal: true
  pre_tasks:
    # Root needs no sudo, and a bare Debian has none.
    - name: See who logs in, and which sudo there is
      ansible.builtin.raw: command -v sudo.ws; id -u
      register: login
      check_mode: false
      changed_when: false

    # Ansible does not know the password prompt of sudo-rs. Ubuntu 26.04 keeps the original beside it.
    - name: Prefer the original sudo
      ansible.builtin.set_fact:
        ansible_sudo_exe: sudo.ws
      when: "'sudo.ws' in login.stdout and ansible_become_exe is not defined"
  roles:
    - role: homeiq_executor
      become: "{{ login.stdout_lines | last != '0' }}"
