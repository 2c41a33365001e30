"""OpenTelemetry traces. The runner only starts a process, which makes them from the journal.

So the runner never loads the SDK or waits for a collector, and a runner's crash loses no span.
"""
