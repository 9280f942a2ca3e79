---
# Nothing here, or in bundle.yml, changes the host.
- name: Check the system
  ansible.builtin.assert:
    quiet: true
    that:
      - homeiq_executor_host.system in ['debian 13', 'ubuntu 24.04', 'ubuntu 26.04']
      - homeiq_executor_host.machine == 'x86_64'
      - homeiq_executor_host.systemd
    fail_msg: >-
      This host is {{ homeiq_executor_host.system }} on {{ homeiq_executor_host.machine }}.
      Install Debian 13 or Ubuntu 24.04 or 26.04 on x86-64, booted by systemd.

- name: Check virtualisation
  ansible.builtin.assert:
    quiet: true
    that: homeiq_executor_host.virtualisation
    fail_msg: >-
      The CPU shows neither vmx nor svm. Turn on virtualisation (VT-x or AMD-V) in the BIOS, or
      nested virtualisation if this host is a VM.

- name: Check KVM
  ansible.builtin.assert:
    quiet: true
    that: homeiq_executor_host.kvm
    fail_msg: >-
      /dev/kvm is missing. Run `sudo modprobe kvm_intel` (or kvm_amd). If that is refused,
      virtualisation is off in the BIOS.

- name: Check cgroups
  ansible.builtin.assert:
    quiet: true
    that: homeiq_executor_host.cgroup_v2
    fail_msg: >-
      This host uses cgroup v1. Take systemd.unified_cgroup_hierarchy=0 out of /etc/default/grub,
      run `sudo update-grub`, and reboot.

- name: Check the memory ceiling
  ansible.builtin.assert:
    quiet: true
    that: homeiq_executor_least_ceiling_mb | int >= homeiq_executor_needed_mb | int
    fail_msg: >-
      These limits need {{ homeiq_executor_needed_mb }} MB. Raise homeiq_executor_memory_ceiling_mb,
      or lower homeiq_executor_max_memory_mb or homeiq_executor_max_concurrent_executions.

- name: Check memory
  ansible.builtin.assert:
    quiet: true
    that: >-
      homeiq_executor_least_ceiling_mb | int + homeiq_executor_memory_reserve_mb | int
      <= homeiq_executor_host.memory_mb
    fail_msg: >-
      The executor may use {{ homeiq_executor_least_ceiling_mb }} MB of this host's
      {{ homeiq_executor_host.memory_mb }} MB, which leaves under
      {{ homeiq_executor_memory_reserve_mb }} MB for the rest. Lower homeiq_executor_max_memory_mb
      or homeiq_executor_max_concurrent_executions.

# nodev does no harm anywhere: jails, with their /dev/kvm, sit on a tmpfs that the launcher mounts.
- name: Check the mount for releases
  ansible.builtin.assert:
    quiet: true
    that: homeiq_executor_host.mount_flags | intersect(['noexec', 'ro']) | length == 0
    fail_msg: >-
      {{ homeiq_executor_home }} is on a file system mounted
      {{ homeiq_executor_host.mount_flags | join(',') }}. Mount it rw,exec in /etc/fstab.

- name: Check the address
  ansible.builtin.assert:
    quiet: true
    that: not homeiq_executor_host.address_error
    fail_msg: >-
      Nothing can listen on {{ homeiq_executor_address }}:{{ homeiq_executor_port }}:
      {{ homeiq_executor_host.address_error }}. Set homeiq_executor_address to one that
      `ip -brief address` shows on the host.

- name: Check the port
  ansible.builtin.assert:
    quiet: true
    that: homeiq_executor_host.port_holders | length == 0
    fail_msg: >-
      Port {{ homeiq_executor_port }} is taken by
      {{ homeiq_executor_host.port_holders | join(', ') }}. If that is the old container, run
      `docker rm -f homeiq-ai-code-executor` and take it out of the compose file. Otherwise set
      homeiq_executor_port.

- name: Check the token's options
  ansible.builtin.assert:
    quiet: true
    that: not (homeiq_executor_token | length > 0 and homeiq_executor_rotate_token | bool)
    fail_msg: The token is your own. To rotate it, change homeiq_executor_token.

- name: Check the admin token's options
  ansible.builtin.assert:
    quiet: true
    that: not (homeiq_executor_admin_token | length > 0 and homeiq_executor_rotate_admin_token | bool)
    fail_msg: The admin's token is your own. To rotate it, change homeiq_executor_admin_token.

- name: Check that the host's house is not dropped by mistake
  ansible.builtin.assert:
    quiet: true
    that: not homeiq_executor_host.house_from or homeiq_executor_house | length > 0
    fail_msg: >-
      This host's tools came from {{ homeiq_executor_host.house_from }}, and this deployment would
      remove them. Deploy from that folder. Or pass --with-house to put this folder's in their
      place, or --without-house to remove them.

- name: Check that there is one tools file
  ansible.builtin.assert:
    quiet: true
    that: homeiq_executor_tools_file | expanduser | realpath == homeiq_executor_house.tools_file
    fail_msg: >-
      The house's tools are in {{ homeiq_executor_house.tools_file }}, and the host's variables name
      another file. Copy what you need into the first, and remove homeiq_executor_tools_file.
  when: homeiq_executor_house.tools_file is defined

- name: Check that the programs which moved here are still here
  ansible.builtin.assert:
    quiet: true
    that: homeiq_executor_state_dir in homeiq_executor_host.data
    fail_msg: >-
      The clone's programs moved to this host, but {{ homeiq_executor_state_dir }} is gone. Put back
      a backup. Or delete .deployed.json and pass --with-house, to send them as they were before the
      move.
  when: homeiq_executor_house.tools_file is defined and homeiq_executor_house.programs is undefined
