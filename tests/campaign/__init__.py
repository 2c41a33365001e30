"""Real runs under real faults, judged by a ledger that the nodes keep outside the run."""
