---
homeiq_executor_user: homeiq-executor
homeiq_executor_home: /opt/homeiq-executor
homeiq_executor_etc: /etc/homeiq-executor
homeiq_executor_logs: /var/log/homeiq-executor
homeiq_executor_state_dir: /var/lib/homeiq-executor
homeiq_executor_command: /usr/local/bin/homeiq-executor
homeiq_executor_socket: /run/homeiq-executor/launcher.sock
homeiq_executor_slice: homeiq_executor.slice
homeiq_executor_packages: [ca-certificates, logrotate, tzdata]

# Only the first unit is enabled. It pulls in the others.
homeiq_executor_units:
  - homeiq-executor.service
  - homeiq-executor-launcher.service
  - homeiq-executor-host.service
  - "{{ homeiq_executor_slice }}"

homeiq_executor_release: "{{ homeiq_executor_home }}/releases/{{ homeiq_executor_about.release }}"
homeiq_executor_python: "{{ homeiq_executor_release }}/bin/python"

homeiq_executor_listen: "{{ '0.0.0.0' if homeiq_executor_lan | bool else homeiq_executor_address }}"
# By number, since a phone often cannot look up the name that SSH uses.
homeiq_executor_link: >-
  {{ {'PUBLIC_URL': 'http://' ~ homeiq_executor_host.lan_address ~ ':' ~ homeiq_executor_port}
     if homeiq_executor_lan | bool else {} }}

# The host's own variables win over what came along with the house.
homeiq_executor_chosen: >-
  {{ homeiq_executor_house.settings | default({})
     | combine(homeiq_executor_link, homeiq_executor_settings) }}
homeiq_executor_secrets: >-
  {{ homeiq_executor_house.secrets | default({}) | combine(homeiq_executor_tools_secrets) }}
homeiq_executor_authorities: >-
  {{ {'SSL_CERT_FILE': homeiq_executor_etc ~ '/authorities.pem'}
     if homeiq_executor_house.authorities is defined else {} }}

homeiq_executor_strict: >-
  {{ [homeiq_executor_chosen.ALLOWED_IMPORTS | default('')] | flatten | join(',') | trim | lower
     == 'strict' }}

# An empty setting means the default, as it does in the service.
homeiq_executor_files_size: >-
  {{ homeiq_executor_chosen.MAX_FILES_BYTES | default('') | string | trim or '32MiB' }}
# The launcher needs only an upper bound, so every prefix counts as binary: 100MB gives 100 MiB.
homeiq_executor_files_mb: >-
  {{ (homeiq_executor_files_size | regex_replace('(?i)_|i?b(it)?$') | trim | human_to_bytes / 2**20)
     | round(0, 'ceil') | int if not homeiq_executor_strict else 0 }}
homeiq_executor_packages_pool_size: >-
  {{ homeiq_executor_chosen.PACKAGES_POOL_SIZE | default('')
     | int([2, homeiq_executor_pool_size | int] | min) if not homeiq_executor_strict else 0 }}
homeiq_executor_waiting_runs: >-
  {{ homeiq_executor_chosen.MAX_WAITING_RUNS | default('') | int(4)
     if homeiq_executor_tools_file else 0 }}
# The most VMs of one template at once. The service refuses a launcher that allows fewer.
homeiq_executor_slots: >-
  {{ [homeiq_executor_pool_size | int, homeiq_executor_packages_pool_size | int] | max
     + 2 * homeiq_executor_max_concurrent_executions | int + homeiq_executor_waiting_runs | int }}

# The VMs that can use all their memory at once: each run's own, one for each run's `python` tool,
# and the two templates.
homeiq_executor_full_vms: "{{ 2 * homeiq_executor_max_concurrent_executions | int + 2 }}"
# The least memory that a host must have. A full VM takes the code's memory and 128 MB, an idle VM
# 32 MB, and the controller with the images 512 MB.
homeiq_executor_needed_mb: >-
  {{ homeiq_executor_full_vms | int * (homeiq_executor_max_memory_mb | int + 128)
     + 32 * homeiq_executor_pool_size | int + 512 }}
homeiq_executor_least_ceiling_mb: >-
  {{ homeiq_executor_memory_ceiling_mb | int or homeiq_executor_needed_mb | int }}
# The ceiling is raised by these amounts, as far as the host has room: a working folder and 128 MB of
# packages for each full VM, the lean template's snapshot, the second pool, and the runs that wait
# for approval.
homeiq_executor_folder_mb: "{{ 2 * homeiq_executor_files_mb | int }}"
homeiq_executor_waiting_mb: >-
  {{ homeiq_executor_waiting_runs | int
     * (homeiq_executor_max_memory_mb | int + homeiq_executor_folder_mb | int + 32) }}
homeiq_executor_extra_mb: >-
  {{ homeiq_executor_full_vms | int * (homeiq_executor_folder_mb | int + 128)
     + homeiq_executor_max_memory_mb | int + homeiq_executor_folder_mb | int + 128
     + 32 * homeiq_executor_packages_pool_size | int
     if not homeiq_executor_strict else 0 }}
# The root disk is held in memory, and the operator's Debian packages are on it.
homeiq_executor_added_mb: "{{ [homeiq_executor_about.root_disk_mb - 64, 0] | max }}"
# Rounded down to 64 MB: a new kernel changes the host's total a little, and any change to the
# ceiling restarts the service.
homeiq_executor_room_mb: >-
  {{ (homeiq_executor_host.memory_mb - homeiq_executor_memory_reserve_mb | int
      - homeiq_executor_needed_mb | int) // 64 * 64 }}
homeiq_executor_ceiling_mb: >-
  {{ homeiq_executor_memory_ceiling_mb | int or homeiq_executor_needed_mb | int
     + [homeiq_executor_extra_mb | int + homeiq_executor_waiting_mb | int
        + homeiq_executor_added_mb | int, homeiq_executor_room_mb | int] | min }}

homeiq_executor_managed_settings:
  ISOLATION: firecracker
  SERVICE_HOST: "{{ homeiq_executor_listen }}"
  SERVICE_PORT: "{{ homeiq_executor_port }}"
  MAX_MEMORY_MB: "{{ homeiq_executor_max_memory_mb }}"
  MAX_CONCURRENT_EXECUTIONS: "{{ homeiq_executor_max_concurrent_executions }}"
  POOL_SIZE: "{{ homeiq_executor_pool_size }}"
  EXECUTION_TIMEOUT: "{{ homeiq_executor_execution_timeout }}"
  BOOT_TIMEOUT: "{{ homeiq_executor_boot_timeout }}"
  START_TIMEOUT: "{{ homeiq_executor_start_timeout }}"
  IMAGES_DIR: "{{ homeiq_executor_release }}/images"
  ALLOW_UNSUPPORTED_FIRECRACKER: "{{ homeiq_executor_allow_unsupported_firecracker | bool }}"
  AUDIT_LOG: "{{ homeiq_executor_logs }}/audit.jsonl"
  ENABLE_MCP_NETWORK_TOOLS: "{{ homeiq_executor_tools_file | length > 0 }}"
  TOOLS_FILE: "{{ homeiq_executor_etc ~ '/tools.yaml' if homeiq_executor_tools_file else '' }}"
  STATE_DIR: "{{ homeiq_executor_state_dir }}"
# The command that makes a bundle reads these. The service itself needs only EXTRA_IMPORTS.
homeiq_executor_addition_settings:
  EXTRA_REQUIREMENTS: >-
    {{ homeiq_executor_extra_requirements | expanduser | realpath
       if homeiq_executor_extra_requirements else '' }}
  EXTRA_DEBIAN_PACKAGES: "{{ [homeiq_executor_extra_debian_packages] | flatten | join(',') }}"
  EXTRA_IMPORTS: "{{ [homeiq_executor_extra_imports] | flatten | join(',') }}"
homeiq_executor_additions: >-
  {{ homeiq_executor_addition_settings | dict2items | rejectattr('value', 'eq', '') | items2dict }}
homeiq_executor_environment: >-
  {{ homeiq_executor_chosen | combine(homeiq_executor_managed_settings, homeiq_executor_authorities,
       homeiq_executor_additions | dict2items | selectattr('key', 'eq', 'EXTRA_IMPORTS') | items2dict) }}
homeiq_executor_free_settings: >-
  {{ homeiq_executor_about.settings | difference(homeiq_executor_managed_settings | list)
     | difference(['EXECUTOR_API_TOKEN', 'ADMIN_TOKEN', 'APPROVAL_HA_TOKEN', 'LAUNCHER_SOCKET'])
     | difference(homeiq_executor_addition_settings | list + ['FIRECRACKER_DIR', 'CALLERS_FILE'])
     | sort }}
