---
- name: Say that runs are kept from now on
  vars:
    homeiq_executor_days: "{{ homeiq_executor_chosen.KEEP_RUNS_DAYS | default('') | int(14) }}"
  ansible.builtin.debug:
    msg: >-
      Runs are now kept for {{ homeiq_executor_days }} days in {{ homeiq_executor_state_dir }}, with
      their code, output and files. To keep none, add `KEEP_RUNS_DAYS: 0` to homeiq_executor_settings
      and deploy again.
  when:
    - not homeiq_executor_host.had_store
    - homeiq_executor_days | int > 0
    - homeiq_executor_chosen.RUN_HISTORY | default('') | int(1) > 0
