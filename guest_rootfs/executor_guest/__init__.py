"""The agent inside a sandbox. It imports nothing of the controller, which shares its rules."""
