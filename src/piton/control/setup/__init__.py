"""The verbs that set a project up: `init`, `config` and `doctor`."""
