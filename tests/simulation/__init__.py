"""A deterministic simulation of the real kernel, journal and runner, with no processes."""
