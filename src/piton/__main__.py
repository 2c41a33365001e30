"""The `piton` command, which is also `python -m piton`."""

from piton.startup import run_lean


def main() -> None:
    run_lean(_command_line)


def _command_line() -> None:
    from piton import cli

    cli.main()


if __name__ == "__main__":
    main()
