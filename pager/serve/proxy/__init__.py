"""The paging proxy, for any program that takes a base URL."""
