"""Readies a sandbox before it is given code: PID 1, the snapshot, seccomp and RLIMITs."""
