"""The virtual NUC: Debian 13 on QEMU's software CPU, whose emulated AMD-V runs real Firecracker."""
