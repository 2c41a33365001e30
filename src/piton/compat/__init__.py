"""Support for other systems' files, records and command lines: one folder for each system."""
