"""Servers: the proxy, the sidecar and MCP."""
