"""Home Assistant: the connection, the house, its tools and rules, and approvals on a phone."""
