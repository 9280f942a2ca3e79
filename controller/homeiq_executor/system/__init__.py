"""This host's files, namespaces, descriptors and child processes."""
