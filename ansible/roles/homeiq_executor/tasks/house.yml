---
# scripts/deploy reads host.json. From then on it takes the house to be on this host.
- name: Read the host's tokens
  ansible.builtin.command:
    argv: [cat, "{{ homeiq_executor_etc }}/token.env", "{{ homeiq_executor_etc }}/admin.env"]
  changed_when: false
  no_log: true
  register: homeiq_executor_tokens

- name: Tell the clone how to reach the service
  ansible.builtin.copy:
    dest: "{{ homeiq_executor_house.reports }}/host.json"
    mode: "0600"
    content: >-
      {{ {'address': homeiq_executor_listen, 'port': homeiq_executor_port,
          'public_url': homeiq_executor_chosen.PUBLIC_URL | default(none),
          'tokens': homeiq_executor_tokens.stdout} | to_json }}
  delegate_to: localhost
  become: false
  changed_when: false
  no_log: true

- name: Move the programs
  when: homeiq_executor_house.programs is defined
  block:
    - name: Add the programs that the host lacks
      homeiq_executor_programs:
        state_dir: "{{ homeiq_executor_state_dir }}"
        add: "{{ homeiq_executor_house.programs }}"
      register: homeiq_executor_moved
  rescue:
    - name: Leave the programs to the clone
      ansible.builtin.file:
        path: "{{ homeiq_executor_house.reports }}/host.json"
        state: absent
      delegate_to: localhost
      become: false

    - name: Give the cause
      ansible.builtin.fail:
        msg: "{{ homeiq_executor_moved.msg }}"

- name: Start the programs
  when: homeiq_executor_house.programs is defined
  block:
    - name: Have the service take up their triggers
      ansible.builtin.systemd_service:
        name: "{{ homeiq_executor_units | first }}"
        state: reloaded

    - name: Tell the clone which programs moved
      ansible.builtin.copy:
        dest: "{{ homeiq_executor_house.reports }}/moved.json"
        mode: "0600"
        content: >-
          {{ {'added': homeiq_executor_moved.added, 'kept': homeiq_executor_moved.kept} | to_json }}
      delegate_to: localhost
      become: false
      changed_when: false
