"""Places to run code: Firecracker microVMs, or bubblewrap processes where there is no KVM."""
