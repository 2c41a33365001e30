"""Git snapshots, scope checks, worktrees, merges and the sandbox."""
