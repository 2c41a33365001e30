"""Run as a script by `connect.py`."""

import os
import sys

if __name__ == "__main__":
    package = os.path.dirname(os.path.dirname(os.path.dirname(__file__)))
    sys.path.append(package)
    __import__("execution.keeper.loop", fromlist=["main"]).main()
