"""Orders in, results out."""
