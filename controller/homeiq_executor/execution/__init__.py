"""The way of a run: checks, admission, the warm pool and the conversation with one guest."""
