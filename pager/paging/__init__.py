"""Paging decisions, as functions from a Snapshot to a Plan. Nothing here writes, searches or reads a clock."""
