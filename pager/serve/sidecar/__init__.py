"""Sessions for programs in any language: one service, behind a Unix socket or the MCP server."""
