"""A program's `when`: Home Assistant's own triggers, to which the service subscribes."""
