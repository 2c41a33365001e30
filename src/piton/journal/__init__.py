"""A run's journal: one SQLite file of hash-chained events, and the run's current status."""
