"""Saved programs: a caller proposes one, and the owner approves exactly what will run."""
