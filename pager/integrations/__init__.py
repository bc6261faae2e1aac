"""Paging for code that already talks to a model: SDK clients and agent frameworks."""
