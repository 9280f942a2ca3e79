"""`kind: home_assistant`: a whole house, as one entry of the tools file."""
