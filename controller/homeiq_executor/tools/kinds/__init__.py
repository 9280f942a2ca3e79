"""One module for each `kind` of tool: its fields in the tools file, and how it is called."""
