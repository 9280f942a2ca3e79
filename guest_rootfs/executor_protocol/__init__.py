"""The protocol between the controller and a guest. Both sides use it, and it does no I/O.

`messages` says what can be sent and when, `frames` turns messages into bytes and back, and
`limits` holds the bounds that both sides know.

The guest trusts the host. The host trusts nothing from the guest: it checks a frame's length before
it buffers the frame, and its depth before it parses it. A peer's fault raises `ProtocolError`.
"""
