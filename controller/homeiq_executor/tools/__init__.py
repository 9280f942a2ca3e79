"""Calls that code may ask the controller to make for it."""
