"""What the verbs share when they record a decision in a run."""
