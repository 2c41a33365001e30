"""Checking, repairing and removing stored runs."""
