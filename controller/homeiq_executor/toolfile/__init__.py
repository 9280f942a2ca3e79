"""The tools file: its format, loading it, and what `tools check` says of it."""
