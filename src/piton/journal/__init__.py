"""A run's journal: one SQLite file of hash-chained events, and a read model beside them."""
