"""Approvals on a phone, through Home Assistant's notifications with buttons."""
