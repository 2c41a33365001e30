"""Code that several verbs and `piton run` use. No module here is a verb."""
