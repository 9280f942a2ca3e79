"""The soak: a long run of mixed requests and faults. scripts/soak starts it."""
