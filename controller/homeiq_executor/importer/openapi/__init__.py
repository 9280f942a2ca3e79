"""Drafts a tools file from an OpenAPI document."""
