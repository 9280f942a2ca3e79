---
- name: Look at the host
  homeiq_executor_facts:
    address: "{{ homeiq_executor_listen }}"
    port: "{{ homeiq_executor_port }}"
    releases: "{{ homeiq_executor_home }}/releases"
    data: ["{{ homeiq_executor_logs }}", "{{ homeiq_executor_state_dir }}"]
    settings: "{{ homeiq_executor_etc }}/settings.env"
    house: "{{ homeiq_executor_etc }}/house"
    packages: "{{ homeiq_executor_packages }}"
    unit: "{{ homeiq_executor_units | first }}"
  register: homeiq_executor_host

- name: Deploy
  when: homeiq_executor_state == 'present'
  block:
    - name: Check the host
      ansible.builtin.import_tasks: preflight.yml

    - name: Choose the bundle
      ansible.builtin.import_tasks: bundle.yml

    - name: Install the release beside the others
      ansible.builtin.import_tasks: install.yml

    - name: Switch to it
      ansible.builtin.import_tasks: activate.yml

    - name: Take the house in
      ansible.builtin.import_tasks: house.yml
      when: homeiq_executor_house.reports is defined and not ansible_check_mode

    - name: Tell the owner what is new
      ansible.builtin.import_tasks: news.yml

- name: Uninstall
  ansible.builtin.import_tasks: uninstall.yml
  when: homeiq_executor_state == 'absent'
