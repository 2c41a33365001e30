"""The rules of a run, with no I/O, clock or randomness.

`decide(state, command, now)` refuses a command or returns the events that follow from it.
`apply(state, event)` is the only way that the facts of a state change, live and on replay.
"""
