"""Executors: each takes an `Order` for one launch, runs it, and gives back a `Result`."""
