"""The benchmark. `measure` runs on the host under test; `report` turns its samples into a page."""
