"""Starting a run and being its runner."""
