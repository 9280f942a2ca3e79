"""One run: its checks, admission, the warm pool and the messages. It knows nothing of HTTP."""
