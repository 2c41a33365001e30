import json
import subprocess
from pathlib import Path
from typing import TypedDict

from langgraph.checkpoint.sqlite import SqliteSaver
from langgraph.graph import START, StateGraph


class State(TypedDict):
    name: str


def step(command):
    def run(state):
        subprocess.run(command, shell=True, check=True)

    return run


shape = json.loads(Path("shape.json").read_text())
graph = StateGraph(State)
for name, needs in shape["needs"].items():
    graph.add_node(name, step(shape["commands"][name]))
    graph.add_edge(needs if len(needs) > 1 else (needs or [START])[0], name)
config = {
    "configurable": {"thread_id": "bench"},
    "max_concurrency": shape["jobs"],
    "recursion_limit": len(shape["needs"]) + 1,
}
with SqliteSaver.from_conn_string("checkpoints.db") as saver:
    graph.compile(checkpointer=saver).invoke({"name": "bench"}, config, durability="sync")
