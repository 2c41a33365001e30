"""The keeper's entry point. `connect.py` runs it by its path, so `piton` is never imported."""

import os
import sys

if __name__ == "__main__":
    package = os.path.dirname(os.path.dirname(os.path.dirname(__file__)))
    sys.path.append(package)
    __import__("execution.keeper.loop", fromlist=["main"]).main()
