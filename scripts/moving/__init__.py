"""The part of scripts/deploy that moves the working folder's house to a host, and back."""
