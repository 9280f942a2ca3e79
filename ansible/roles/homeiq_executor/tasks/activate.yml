---
- name: Start the release and run a snippet on it, or go back
  vars:
    # A host that has no tokens yet gets the clone's, so that the clone's callers go on working.
    homeiq_executor_fresh_token: >-
      {{ (not homeiq_executor_rotate_token | bool and homeiq_executor_house.token | default(''))
         or lookup('ansible.builtin.password', '/dev/null', chars=['hexdigits'], length=48) }}
    homeiq_executor_admin:
      ADMIN_TOKEN: >-
        {{ homeiq_executor_admin_token
           or (not homeiq_executor_rotate_admin_token | bool
               and homeiq_executor_house.admin_token | default(''))
           or lookup('ansible.builtin.password', '/dev/null', chars=['hexdigits'], length=48) }}
  homeiq_executor_switch:
    units: "{{ homeiq_executor_units }}"
    release: "{{ homeiq_executor_release }}"
    keep_releases: "{{ homeiq_executor_keep_releases }}"
    self_test: ["{{ homeiq_executor_command }}", verify, --self-test]
    check_environment: "{{ homeiq_executor_environment }}"
    check_secrets: "{{ homeiq_executor_admin | combine(homeiq_executor_secrets) }}"
    secrets:
      token:
        EXECUTOR_API_TOKEN: "{{ homeiq_executor_token or homeiq_executor_fresh_token }}"
      admin: "{{ homeiq_executor_admin }}"
      tools: "{{ homeiq_executor_secrets }}"
    files:
      - path: /etc/systemd/system/homeiq-executor.service
        content: "{{ lookup('ansible.builtin.template', 'controller.service.j2') }}"
      - path: /etc/systemd/system/homeiq-executor-launcher.service
        content: "{{ lookup('ansible.builtin.template', 'launcher.service.j2') }}"
      - path: /etc/systemd/system/homeiq-executor-host.service
        content: "{{ lookup('ansible.builtin.template', 'host.service.j2') }}"
      - path: /etc/systemd/system/{{ homeiq_executor_slice }}
        content: "{{ lookup('ansible.builtin.template', 'slice.j2') }}"
      - path: /etc/logrotate.d/homeiq-executor
        content: "{{ lookup('ansible.builtin.template', 'logrotate.j2') }}"
      - path: "{{ homeiq_executor_command }}"
        content: "{{ lookup('ansible.builtin.template', 'command.sh.j2') }}"
        mode: "0755"
      - path: "{{ homeiq_executor_etc }}/settings.env"
        variables: "{{ homeiq_executor_environment }}"
      - path: "{{ homeiq_executor_etc }}/token.env"
        secret_set: token
        mode: "0600"
        force: "{{ homeiq_executor_token | length > 0 or homeiq_executor_rotate_token | bool }}"
      - path: "{{ homeiq_executor_etc }}/admin.env"
        secret_set: admin
        mode: "0600"
        force: >-
          {{ homeiq_executor_admin_token | length > 0 or homeiq_executor_rotate_admin_token | bool }}
      - path: "{{ homeiq_executor_etc }}/secrets.env"
        secret_set: tools
        mode: "0600"
      - path: "{{ homeiq_executor_etc }}/house"
        content: "{{ homeiq_executor_house.origin | default(omit) }}"
        reloadable: true
      - path: "{{ homeiq_executor_etc }}/authorities.pem"
        content: "{{ homeiq_executor_house.authorities | default(omit) }}"
        checks_read_it_as: SSL_CERT_FILE
      - path: "{{ homeiq_executor_etc }}/tools.yaml"
        content: >-
          {{ lookup('ansible.builtin.file', homeiq_executor_tools_file | expanduser | realpath,
                    rstrip=false) if homeiq_executor_tools_file else omit }}
        mode: "0640"
        group: "{{ homeiq_executor_user }}"
        check: >-
          {{ [homeiq_executor_python, '-I', '-m', 'homeiq_executor', 'tools', 'check']
             + (['--connect'] if homeiq_executor_try_tools | bool else []) }}
        reloadable: true
  register: homeiq_executor_switched

- name: Show who may call which tool
  ansible.builtin.debug:
    msg: "{{ homeiq_executor_switched.checks | join }}"
  when: homeiq_executor_switched.checks | default([]) | length > 0
