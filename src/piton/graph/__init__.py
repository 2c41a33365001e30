"""The frozen graph model and what can be worked out from it alone."""
