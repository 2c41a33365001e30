"""Run as a script by `connect.py`, with the receipts file, the socket and the launch prefix."""

import os
import sys

if __name__ == "__main__":
    package = os.path.dirname(os.path.dirname(os.path.dirname(__file__)))
    sys.path.append(package)
    __import__("execution.keeper.loop", fromlist=["main"]).main(*sys.argv[1:])
