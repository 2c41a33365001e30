"""Piton's own graph file: its fields, its reader, its writer and its JSON Schema."""
