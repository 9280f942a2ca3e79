"""Builds the guest images and the bundle."""
