import json
from pathlib import Path


def task_node():
    shape = json.loads(Path("shape.json").read_text())
    for name, needs in shape["needs"].items():
        yield {"basename": name, "actions": [shape["commands"][name]], "task_dep": needs}
