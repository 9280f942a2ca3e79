---
argument_specs:
  main:
    short_description: Install, upgrade or remove homeiq-executor on Debian 13 or Ubuntu LTS
    options:
      homeiq_executor_state:
        description: With absent, all is removed but the audit log, kept runs and programs.
        type: str
        choices: [present, absent]
      homeiq_executor_bundle:
        description: A bundle on the control machine. Without one, the role makes one.
        type: str
      homeiq_executor_bundle_command:
        description: The command that makes a bundle. The role adds the host's Python version.
        type: list
        elements: str
      homeiq_executor_allow_unsupported_firecracker:
        description: Accept a bundle with the old Firecracker that is for tests only.
        type: bool
      homeiq_executor_keep_releases:
        description: How many releases stay on the host, the running one included.
        type: int
      homeiq_executor_address:
        description: The IP address to listen on.
        type: str
      homeiq_executor_port:
        description: The port to listen on.
        type: int
      homeiq_executor_lan:
        description: Listen on every address, and have links use the host's address in its network.
        type: bool
      homeiq_executor_token:
        description: A token of your own. Without one, a token is made once and kept.
        type: str
        no_log: true
      homeiq_executor_rotate_token:
        description: Replace the token that was made with a new one.
        type: bool
      homeiq_executor_admin_token:
        description: An ADMIN_TOKEN of your own. Without one, a token is made once and kept.
        type: str
        no_log: true
      homeiq_executor_rotate_admin_token:
        description: Replace the ADMIN_TOKEN that was made with a new one.
        type: bool
      homeiq_executor_max_memory_mb:
        description: MAX_MEMORY_MB, the memory for one run's code.
        type: int
      homeiq_executor_max_concurrent_executions:
        description: MAX_CONCURRENT_EXECUTIONS, the runs at once.
        type: int
      homeiq_executor_pool_size:
        description: POOL_SIZE, the VMs kept ready.
        type: int
      homeiq_executor_execution_timeout:
        description: EXECUTION_TIMEOUT, the seconds for one run.
        type: int
      homeiq_executor_boot_timeout:
        description: BOOT_TIMEOUT, the seconds for the template VM to boot.
        type: int
      homeiq_executor_start_timeout:
        description: START_TIMEOUT, the seconds for a VM to be restored.
        type: int
      homeiq_executor_settings:
        description: Any other settings, by their names in the environment.
        type: dict
      homeiq_executor_tools_file:
        description: A tools file on the control machine. Naming one turns tools on.
        type: str
      homeiq_executor_tools_secrets:
        description: The values of the tools file's secrets, and APPROVAL_HA_TOKEN, by name.
        type: dict
        no_log: true
      homeiq_executor_try_tools:
        description: Change nothing unless the host reaches each tool's upstream.
        type: bool
      homeiq_executor_house:
        description: What scripts/deploy takes along from a clone. scripts/moving/luggage.py makes it.
        type: dict
        no_log: true
      homeiq_executor_extra_requirements:
        description: A requirements file on the control machine, whose wheels go into the guest.
        type: str
      homeiq_executor_extra_debian_packages:
        description: Debian packages that go into the guest, for command tools.
        type: list
        elements: str
      homeiq_executor_extra_imports:
        description: The modules of those wheels that code may import.
        type: list
        elements: str
      homeiq_executor_memory_ceiling_mb:
        description: The most memory for the service and its VMs together. 0 works it out.
        type: int
      homeiq_executor_memory_reserve_mb:
        description: The memory that the ceiling must leave for the rest of the host.
        type: int
      homeiq_executor_disable_smt:
        description: Turn hyper-threading off, which closes side channels and costs speed.
        type: bool
      homeiq_executor_audit_weeks:
        description: How many rotated audit logs to keep. One is a week, or a day over 50 MB.
        type: int
