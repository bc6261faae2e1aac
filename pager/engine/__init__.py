"""The machinery of a session: its transaction, its turns, and search."""
