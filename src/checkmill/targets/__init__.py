"""Take a run to people and to other systems: what to send, through which channel, and the outbox between."""
