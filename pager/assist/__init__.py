"""Background work by the models and backends that a user gives a session."""
