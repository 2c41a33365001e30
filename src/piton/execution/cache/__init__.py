"""`cache: true`. `runner/cached.py` and `attempt/cached_work.py` use these parts.

    keys.py      what a result is found by
    files.py     the state of the files that a node reads and writes
    entries.py   what is kept, on this machine and in the store

An attempt drafts an entry, and the runner publishes it once the kernel has passed the node.
"""
