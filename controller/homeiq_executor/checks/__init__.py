"""Checks of a host and of its service: `doctor` and `verify`."""
