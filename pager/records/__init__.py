"""Stored values, and pure functions of them."""
