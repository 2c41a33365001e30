"""The child process that performs the steps of one order: prepare, work, check, collect."""
