"""A lane is a workflow and a node is a step. Threads fill the slots, since a queue would poll."""

import json
import subprocess
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from dbos import DBOS

shape = json.loads(Path("shape.json").read_text())
DBOS(config={"name": "bench", "system_database_url": "sqlite:///dbos.db"})


@DBOS.step()
def node(name):
    subprocess.run(shape["commands"][name], shell=True, check=True)


@DBOS.workflow()
def lane(names):
    for name in names:
        node(name)


DBOS.launch()
if len(shape["lanes"]) == 1:
    lane(shape["lanes"][0])
else:
    lane(["start"])
    with ThreadPoolExecutor(shape["jobs"]) as pool:
        list(pool.map(lane, shape["lanes"]))
    lane(["end"])
DBOS.destroy()
