from support.mcp_client import talk
from support.model_server import model

__all__ = ["model", "talk"]
