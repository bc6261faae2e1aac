"""The store in PostgreSQL, for hosts that share sessions."""
