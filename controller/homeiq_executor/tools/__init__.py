"""What a tool is: its schema, its failures, and the kinds that the tools file can declare."""
