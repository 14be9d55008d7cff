"""The protocols beneath the channels. Each module loads a network library, so it is imported only to send."""
