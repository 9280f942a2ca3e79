"""One call's life, the calls of one run, and the owner's approvals."""
