"""Piton's MCP servers."""
