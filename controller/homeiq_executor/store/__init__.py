"""What is kept in STATE_DIR: runs, their files, and the SQLite plumbing that programs share."""
