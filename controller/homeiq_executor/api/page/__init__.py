"""The status page: one document, with its style and script inside it."""
