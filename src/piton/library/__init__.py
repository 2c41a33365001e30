"""Data: built-in graphs, panels and lenses, and the functions that those graphs `call`."""
