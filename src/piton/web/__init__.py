"""The HTTP API, the web page, and the report as HTML. Only the report works without the extra."""
