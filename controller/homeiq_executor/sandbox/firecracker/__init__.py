"""The Firecracker backend. It has no privilege: `homeiq_launcher` starts and ends the VMs."""
