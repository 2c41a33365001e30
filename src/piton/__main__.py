"""The `piton` command, which is also `python -m piton`."""

import gc


def main() -> None:
    # Modules and a run's state are many small objects that live as long as the process.
    # To look them over for cycles, while they load and again at exit, is a tenth of a short run.
    gc.set_threshold(100_000, 20, 100)
    from piton import cli

    try:
        cli.main()
    finally:
        gc.freeze()


if __name__ == "__main__":
    main()
