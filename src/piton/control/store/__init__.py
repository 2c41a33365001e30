"""Stored runs: finding one, opening its journal, and checking its files."""
