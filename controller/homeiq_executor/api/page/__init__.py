"""The status page and the console. Each is one document, with its style and script inside it."""
