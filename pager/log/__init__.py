"""A session in the store: its messages, its branches and its state."""
