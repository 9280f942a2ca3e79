"""Runs the code: the worker, its output, its tool calls and its result."""
