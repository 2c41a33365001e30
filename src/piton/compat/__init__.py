"""Other systems' files, records and command lines: one folder for each system.

The rest of Piton reaches them only through `other_systems.py`, which says what a folder holds.
The modules beside the folders are helpers that several systems share.
"""
