---
# For running site.yml yourself. scripts/deploy needs no inventory.
all:
  hosts:
    nuc:
      ansible_host: 192.168.1.20
      homeiq_executor_address: 172.17.0.1
      homeiq_executor_settings:
        EXECUTION_TIMEZONE: Europe/Berlin
