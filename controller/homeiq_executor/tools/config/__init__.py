"""Reads and checks the tools file."""
