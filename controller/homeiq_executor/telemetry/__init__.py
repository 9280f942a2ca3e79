"""The audit log, the service's own log, and the metrics."""
