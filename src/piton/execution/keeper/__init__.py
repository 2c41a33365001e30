"""The keeper: one small detached process per run, and the parent of all its attempts.

It writes a receipt before each spawn and after each exit, so a runner can die at any moment and
the next one still learns what happened.

The first node of every run waits for it to start. So it runs under `python -I -S`, imports its
siblings by relative name (never `piton`), and avoids the stdlib modules that load `enum`, `re`
or `typing`, which together take longer than the interpreter itself.
"""
