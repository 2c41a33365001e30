"""Piton runs graphs of commands, coding agents and approvals, and survives crashes."""
