"""The one loop: commit what the kernel decides, then have executors act on it."""
