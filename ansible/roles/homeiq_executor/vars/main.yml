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
# A bundle of release 0.1 names no launcher, and has it as a module of the controller.
homeiq_executor_launcher: >-
  {{ '-I -S ' ~ homeiq_executor_release ~ '/' ~ homeiq_executor_about.launcher
     if 'launcher' in homeiq_executor_about
     else '-I -m homeiq_executor.sandbox.firecracker.launcher' }}

homeiq_executor_slots: >-
  {{ homeiq_executor_pool_size | int + 2 * homeiq_executor_max_concurrent_executions | int }}
# A full VM is the code's memory and 128 MB. Each run may fill two (one for a `python` tool), and
# so may making the snapshot. An idle clone shares its pages. The controller and images get 512 MB.
homeiq_executor_needed_mb: >-
  {{ (2 * homeiq_executor_max_concurrent_executions | int + 2)
     * (homeiq_executor_max_memory_mb | int + 128)
     + 32 * homeiq_executor_pool_size | int + 512 }}
homeiq_executor_ceiling_mb: >-
  {{ homeiq_executor_memory_ceiling_mb | int or homeiq_executor_needed_mb | int }}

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
homeiq_executor_environment: >-
  {{ homeiq_executor_settings | combine(homeiq_executor_managed_settings) }}
homeiq_executor_free_settings: >-
  {{ homeiq_executor_about.settings | difference(homeiq_executor_managed_settings | list)
     | difference(['EXECUTOR_API_TOKEN', 'LAUNCHER_SOCKET']) | sort }}
