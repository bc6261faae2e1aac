"""What an operator can do to a session by hand. Each function runs inside a transaction."""
