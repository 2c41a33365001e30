"""Every verb and view, once. The command line, the inspector, the page and MCP all call these."""
