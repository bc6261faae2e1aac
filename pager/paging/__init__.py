"""Paging decisions, as functions of values. Nothing here writes to the store, reads a clock or calls a model."""
