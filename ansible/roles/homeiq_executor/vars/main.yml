---
homeiq_executor_user: homeiq-executor
homeiq_executor_home: /opt/homeiq-executor
homeiq_executor_etc: /etc/homeiq-executor
homeiq_executor_logs: /var/log/homeiq-executor
homeiq_executor_command: /usr/local/bin/homeiq-executor
homeiq_executor_socket: /run/homeiq-executor/launcher.sock
homeiq_executor_slice: homeiq_executor.slice
homeiq_executor_packages: [ca-certificates, logrotate, tzdata]

# The first is enabled, and pulls in the others.
homeiq_executor_units:
  - homeiq-executor.service
  - homeiq-executor-launcher.service
  - homeiq-executor-host.service
  - "{{ homeiq_executor_slice }}"

homeiq_executor_release: "{{ homeiq_executor_home }}/releases/{{ homeiq_executor_about.release }}"
homeiq_executor_python: "{{ homeiq_executor_release }}/bin/python"

# The role still deploys a bundle of release 0.1, which has its launcher as a module of the
# controller, has no files, second template or admin, and would be ended by a reload's SIGHUP.
homeiq_executor_launcher: >-
  {{ '-I -S ' ~ homeiq_executor_release ~ '/' ~ homeiq_executor_about.launcher
     if 'launcher' in homeiq_executor_about
     else '-I -m homeiq_executor.sandbox.firecracker.launcher' }}
homeiq_executor_reloads: "{{ 'launcher' in homeiq_executor_about }}"
homeiq_executor_takes_files: "{{ 'MAX_FILES_BYTES' in homeiq_executor_about.settings }}"
homeiq_executor_has_admin: "{{ 'ADMIN_TOKEN' in homeiq_executor_about.settings }}"
homeiq_executor_strict: >-
  {{ [homeiq_executor_settings.ALLOWED_IMPORTS | default('')] | flatten | join(',') | trim | lower
     == 'strict' }}
homeiq_executor_has_packages: >-
  {{ 'PACKAGES_POOL_SIZE' in homeiq_executor_about.settings and not homeiq_executor_strict }}

# The service takes an empty setting for its default.
homeiq_executor_files_mb: >-
  {{ (homeiq_executor_settings.MAX_FILES_BYTES | default('') | string | trim or '32MiB')
     | homeiq_executor_mebibytes
     if homeiq_executor_takes_files and not homeiq_executor_strict else 0 }}
homeiq_executor_packages_pool_size: >-
  {{ homeiq_executor_settings.PACKAGES_POOL_SIZE | default('')
     | int([2, homeiq_executor_pool_size | int] | min) if homeiq_executor_has_packages else 0 }}
homeiq_executor_waiting_runs: >-
  {{ homeiq_executor_settings.MAX_WAITING_RUNS | default('') | int(4)
     if homeiq_executor_has_admin and homeiq_executor_tools_file else 0 }}
# For each template
homeiq_executor_slots: >-
  {{ [homeiq_executor_pool_size | int, homeiq_executor_packages_pool_size | int] | max
     + 2 * homeiq_executor_max_concurrent_executions | int + homeiq_executor_waiting_runs | int }}

# Each run may fill two VMs (one for a `python` tool), and so may making a snapshot.
homeiq_executor_full_vms: "{{ 2 * homeiq_executor_max_concurrent_executions | int + 2 }}"
# What a host must have. A full VM is the code's memory and 128 MB. An idle clone shares its pages.
# The controller and images get 512 MB.
homeiq_executor_needed_mb: >-
  {{ homeiq_executor_full_vms | int * (homeiq_executor_max_memory_mb | int + 128)
     + 32 * homeiq_executor_pool_size | int + 512 }}
homeiq_executor_least_ceiling_mb: >-
  {{ homeiq_executor_memory_ceiling_mb | int or homeiq_executor_needed_mb | int }}
# What a host is given on top of that, if it has the room. A full VM also holds a working folder,
# and 128 MB of packages. Then there are the lean template's snapshot, the second pool, and what
# the runs that wait for approval have filled.
homeiq_executor_folder_mb: "{{ 2 * homeiq_executor_files_mb | int }}"
homeiq_executor_waiting_mb: >-
  {{ homeiq_executor_waiting_runs | int
     * (homeiq_executor_max_memory_mb | int + homeiq_executor_folder_mb | int + 32) }}
homeiq_executor_extra_mb: >-
  {{ homeiq_executor_full_vms | int * (homeiq_executor_folder_mb | int + 128)
     + homeiq_executor_max_memory_mb | int + homeiq_executor_folder_mb | int + 128
     + 32 * homeiq_executor_packages_pool_size | int
     if homeiq_executor_has_packages else 0 }}
# The root disk is held in memory, and the operator's Debian packages are on it.
homeiq_executor_added_mb: "{{ [homeiq_executor_about.root_disk_mb | default(0) - 64, 0] | max }}"
# In steps, since the host's total moves a little with its kernel, and a change means a restart.
homeiq_executor_room_mb: >-
  {{ (homeiq_executor_host.memory_mb - homeiq_executor_memory_reserve_mb | int
      - homeiq_executor_needed_mb | int) // 64 * 64 }}
homeiq_executor_ceiling_mb: >-
  {{ homeiq_executor_memory_ceiling_mb | int or homeiq_executor_needed_mb | int
     + [homeiq_executor_extra_mb | int + homeiq_executor_waiting_mb | int
        + homeiq_executor_added_mb | int, homeiq_executor_room_mb | int] | min }}

homeiq_executor_managed_settings:
  ISOLATION: firecracker
  SERVICE_HOST: "{{ homeiq_executor_address }}"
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
# For the command that makes a bundle. The service needs only the last.
homeiq_executor_addition_settings:
  EXTRA_REQUIREMENTS: >-
    {{ homeiq_executor_extra_requirements | expanduser | realpath
       if homeiq_executor_extra_requirements else '' }}
  EXTRA_DEBIAN_PACKAGES: "{{ [homeiq_executor_extra_debian_packages] | flatten | join(',') }}"
  EXTRA_IMPORTS: "{{ [homeiq_executor_extra_imports] | flatten | join(',') }}"
homeiq_executor_additions: >-
  {{ homeiq_executor_addition_settings | dict2items | rejectattr('value', 'eq', '') | items2dict }}
homeiq_executor_environment: >-
  {{ homeiq_executor_settings | combine(homeiq_executor_managed_settings,
       homeiq_executor_additions | dict2items | selectattr('key', 'eq', 'EXTRA_IMPORTS') | items2dict) }}
homeiq_executor_free_settings: >-
  {{ homeiq_executor_about.settings | difference(homeiq_executor_managed_settings | list)
     | difference(['EXECUTOR_API_TOKEN', 'ADMIN_TOKEN', 'APPROVAL_HA_TOKEN', 'LAUNCHER_SOCKET'])
     | difference(homeiq_executor_addition_settings | list + ['FIRECRACKER_DIR'])
     | sort }}
