"""`python -m piton` is the `piton` command."""

from piton.cli import main

main()
