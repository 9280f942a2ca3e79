"""The agent inside a sandbox. It imports nothing of the controller."""
