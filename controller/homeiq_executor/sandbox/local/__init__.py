"""The `local` backend: the same agent in namespaces, sharing the host's kernel."""
