from support.inspector import inspect

__all__ = ["inspect"]
