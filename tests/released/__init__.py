"""What has been released, and so must keep working: stored runs, and the public surface."""
