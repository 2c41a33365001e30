"""The verbs that serve other systems' files, records and command lines."""
