"""Verifying a stored session against its own messages."""
