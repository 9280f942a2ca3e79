variables:
  homeiq_executor_boot_timeout: 600
  homeiq_executor_start_timeout: 60
  homeiq_executor_execution_timeout: 900
  homeiq_executor_pool_size: 1
  homeiq_executor_settings:
    QUEUE_TIMEOUT: 900
    PACKAGES_POOL_SIZE: 0
files:
  /etc/systemd/system/homeiq-executor.service:
    mode: '644'
    text: |
      # Written by the homeiq_executor role.
      [Unit]
      Description=HomeIQ code executor
      # Wants, not Requires: the controller finds a restarted launcher by itself.
      Wants=homeiq-executor-launcher.service network-online.target
      # Docker's bridge may be the address to listen on.
      After=homeiq-executor-launcher.service network-online.target docker.service
      StartLimitIntervalSec=0

      [Service]
      Type=notify
      ExecStart=/opt/homeiq-executor/releases/0.1.0-000000000000-py3.13/bin/python -I -m homeiq_executor serve
      # The shell's own kill, since a bare host may have no other
      ExecReload=/bin/sh -c 'kill -HUP $$MAINPID'
      SyslogIdentifier=homeiq-executor
      User=homeiq-executor
      Slice=homeiq_executor.slice
      Environment=LAUNCHER_SOCKET=/run/homeiq-executor/launcher.sock
      EnvironmentFile=/etc/homeiq-executor/secrets.env
      EnvironmentFile=/etc/homeiq-executor/settings.env
      EnvironmentFile=/etc/homeiq-executor/token.env
      EnvironmentFile=/etc/homeiq-executor/admin.env
      LogsDirectory=homeiq-executor
      LogsDirectoryMode=0750
      StateDirectory=homeiq-executor
      StateDirectoryMode=0700
      UMask=0027

      Restart=always
      RestartSec=5
      WatchdogSec=60
      TimeoutStartSec=990
      # Long enough for the runs in flight to finish
      TimeoutStopSec=990

      NoNewPrivileges=yes
      ProtectSystem=strict
      ProtectHome=yes
      PrivateTmp=yes
      PrivateIPC=yes
      ProtectClock=yes
      ProtectHostname=yes
      ProtectKernelLogs=yes
      ProtectKernelModules=yes
      ProtectKernelTunables=yes
      ProtectProc=invisible
      LockPersonality=yes
      RestrictRealtime=yes
      SystemCallArchitectures=native
      SystemCallErrorNumber=EPERM
      LimitCORE=0
      CapabilityBoundingSet=
      PrivateDevices=yes
      ProtectControlGroups=yes
      RemoveIPC=yes
      RestrictNamespaces=yes
      RestrictSUIDSGID=yes
      # Tools connect out, and name resolution asks netlink for the host's addresses.
      RestrictAddressFamilies=AF_UNIX AF_INET AF_INET6 AF_NETLINK
      SystemCallFilter=@system-service
      SystemCallFilter=~@privileged

      [Install]
      WantedBy=multi-user.target
  /etc/systemd/system/homeiq-executor-launcher.service:
    mode: '644'
    text: |
      # Written by the homeiq_executor role.
      [Unit]
      Description=HomeIQ code executor: microVM launcher
      Wants=homeiq-executor-host.service
      After=homeiq-executor-host.service
      StartLimitIntervalSec=0

      [Service]
      Type=notify
      NotifyAccess=all
      ExecStart=/opt/homeiq-executor/releases/0.1.0-000000000000-py3.13/bin/python -I -S /opt/homeiq-executor/releases/0.1.0-000000000000-py3.13/lib/python3.13/site-packages/homeiq_launcher \
          --images /opt/homeiq-executor/releases/0.1.0-000000000000-py3.13/images \
          --memory-mb 128 --slots 5 \
          --files-mb 32 \
          --socket /run/homeiq-executor/launcher.sock --user homeiq-executor \
          --delegated --allow-unsupported
      SyslogIdentifier=homeiq-executor-launcher
      Slice=homeiq_executor.slice
      Delegate=yes
      DelegateSubgroup=launcher
      # A VM that runs out of memory ends alone.
      OOMPolicy=continue
      KillMode=mixed
      RuntimeDirectory=homeiq-executor
      # Other launchers, such as doctor's, keep their locks here.
      RuntimeDirectoryPreserve=yes

      Restart=always
      RestartSec=2
      WatchdogSec=60
      TimeoutStartSec=660

      NoNewPrivileges=yes
      ProtectSystem=strict
      ProtectHome=yes
      PrivateTmp=yes
      PrivateIPC=yes
      ProtectClock=yes
      ProtectHostname=yes
      ProtectKernelLogs=yes
      ProtectKernelModules=yes
      ProtectKernelTunables=yes
      ProtectProc=invisible
      LockPersonality=yes
      RestrictRealtime=yes
      SystemCallArchitectures=native
      SystemCallErrorNumber=EPERM
      LimitCORE=0
      CapabilityBoundingSet=CAP_CHOWN CAP_DAC_OVERRIDE CAP_FOWNER CAP_FSETID CAP_KILL CAP_MKNOD
      CapabilityBoundingSet=CAP_SETGID CAP_SETUID CAP_SYS_ADMIN CAP_SYS_CHROOT CAP_SYS_RESOURCE
      DevicePolicy=closed
      # /dev/kvm by number, since its module may load after this unit starts
      DeviceAllow=/dev/char/10:232 rw
      # The jailer makes nodes for tun and userfaultfd too, which nothing may open.
      DeviceAllow=char-misc m
      IPAddressDeny=any
      RestrictAddressFamilies=AF_UNIX
      RestrictNamespaces=mnt net
      SystemCallFilter=@system-service @mount seccomp
  /etc/systemd/system/homeiq-executor-host.service:
    mode: '644'
    text: |
      # Written by the homeiq_executor role.
      [Unit]
      Description=HomeIQ code executor: host settings for Firecracker

      # A kernel may lack any of these. `homeiq-executor doctor` reports what is in force.
      [Service]
      Type=oneshot
      RemainAfterExit=yes
      # Merged pages tell one guest what another holds.
      ExecStart=-/bin/sh -c 'echo 0 > /sys/kernel/mm/ksm/run'
      # From Linux 6.1 on, moving a new VM into its cgroup is slow without this.
      ExecStart=-/bin/mount -o remount,favordynmods /sys/fs/cgroup
  /etc/systemd/system/homeiq_executor.slice:
    mode: '644'
    text: |
      # Written by the homeiq_executor role.
      [Unit]
      Description=HomeIQ code executor and its microVMs

      [Slice]
      MemoryMax=3552M
      # Guest memory holds the house's data, and stays off the disk.
      MemorySwapMax=0
      # When the CPU is short, the rest of the host gets twice our share.
      CPUWeight=50
  /etc/logrotate.d/homeiq-executor:
    mode: '644'
    text: |
      # Written by the homeiq_executor role. The service notices the rename and opens a new file.
      /var/log/homeiq-executor/audit.jsonl {
          su homeiq-executor homeiq-executor
          weekly
          maxsize 50M
          rotate 12
          nocreate
          compress
          delaycompress
          missingok
          notifempty
      }
  /usr/local/bin/homeiq-executor:
    mode: '755'
    text: |
      #!/bin/sh
      # Written by the homeiq_executor role. Runs the current release with the service's settings, and
      # for root with its secrets.
      set -a
      for name in secrets settings token admin; do
        # shellcheck source=/dev/null
        if [ -r "/etc/homeiq-executor/$name.env" ]; then . "/etc/homeiq-executor/$name.env"; fi
      done
      exec /opt/homeiq-executor/releases/0.1.0-000000000000-py3.13/bin/python -I -m homeiq_executor "$@"
  /etc/homeiq-executor/settings.env:
    mode: '644'
    text: |
      ALLOW_UNSUPPORTED_FIRECRACKER=true
      AUDIT_LOG=/var/log/homeiq-executor/audit.jsonl
      BOOT_TIMEOUT=600
      ENABLE_MCP_NETWORK_TOOLS=false
      EXECUTION_TIMEOUT=900
      IMAGES_DIR=/opt/homeiq-executor/releases/0.1.0-000000000000-py3.13/images
      ISOLATION=firecracker
      MAX_CONCURRENT_EXECUTIONS=2
      MAX_MEMORY_MB=128
      PACKAGES_POOL_SIZE=0
      POOL_SIZE=1
      QUEUE_TIMEOUT=900
      SERVICE_HOST=127.0.0.1
      SERVICE_PORT=8030
      START_TIMEOUT=60
      STATE_DIR=/var/lib/homeiq-executor
      TOOLS_FILE=''
  /etc/homeiq-executor/token.env:
    mode: '600'
    text: |
      EXECUTOR_API_TOKEN=0123456789abcdef0123456789abcdef0123456789abcdef
  /etc/homeiq-executor/admin.env:
    mode: '600'
    text: |
      ADMIN_TOKEN=fedcba9876543210fedcba9876543210fedcba9876543210
  /etc/homeiq-executor/secrets.env:
    mode: '600'
    text: ''
