"""Fill skillflow.db. This is not timed."""

import json
from pathlib import Path

from skillflow import Flow

shape = json.loads(Path("shape.json").read_text())
with Flow("skillflow.db") as flow:
    for name, needs in shape["needs"].items():
        flow.add_node(name, shape["commands"][name])
        for need in needs:
            flow.add_edge(need, name)
