---
# meta/argument_specs.yml explains each variable.
homeiq_executor_state: present

homeiq_executor_bundle: ""
homeiq_executor_bundle_command: [homeiq-executor, bundle]
homeiq_executor_allow_unsupported_firecracker: false
homeiq_executor_keep_releases: 3

homeiq_executor_address: 127.0.0.1
homeiq_executor_port: 8030
homeiq_executor_lan: false
homeiq_executor_token: ""
homeiq_executor_rotate_token: false
homeiq_executor_admin_token: ""
homeiq_executor_rotate_admin_token: false

homeiq_executor_max_memory_mb: 128
homeiq_executor_max_concurrent_executions: 2
homeiq_executor_pool_size: 4
homeiq_executor_execution_timeout: 30
homeiq_executor_boot_timeout: 30
homeiq_executor_start_timeout: 10
homeiq_executor_settings: {}

homeiq_executor_tools_file: ""
homeiq_executor_tools_secrets: {}
homeiq_executor_try_tools: false
homeiq_executor_house: {}

homeiq_executor_extra_requirements: ""
homeiq_executor_extra_debian_packages: []
homeiq_executor_extra_imports: []

homeiq_executor_memory_ceiling_mb: 0
homeiq_executor_memory_reserve_mb: 1024
homeiq_executor_disable_smt: false
homeiq_executor_audit_weeks: 12
