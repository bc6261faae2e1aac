"""Work that a session does in the background."""
