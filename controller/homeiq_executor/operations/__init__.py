"""What an operator does outside a request: builds, checks and reports."""
