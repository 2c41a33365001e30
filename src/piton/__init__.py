"""Piton: run graphs of shell commands, coding agents and human approvals, and lose no work."""
