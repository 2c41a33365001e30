"""Over random edits, a cached run gives the same outputs and files as an uncached one.

CACHE_SEEDS=50 CACHE_STEPS=30 pytest tests/engine/test_cache_property.py tries many more.
"""

import json
import os
import random
import shutil

import pytest
from support.project import Project

SEEDS = range(int(os.environ.get("CACHE_SEEDS", "2")))
STEPS = int(os.environ.get("CACHE_STEPS", "4"))
SOURCES = ["src/a", "src/b", "src/deep/c", "conf/x", "conf/y"]
MADE = ["out/all", "gen/a", "gen/b", "gen/stray", "tidy/x", "tidy/y", "out", "gen"]
# Each has several commands, among which an edit of the graph chooses.
NODES = {
    "join": {
        "run": [
            "mkdir -p out; find src -type f | sort | xargs cat </dev/null >out/all; echo $MODE",
            "mkdir -p out; find src -type f -perm -100 | sort >out/all; chmod +x out/all",
        ],
        "reads": ["src/**"],
        "produces": ["out/all"],
        "inherit_env": ["MODE"],
    },
    "copy": {
        "run": [
            "rm -rf gen; mkdir gen; cp -R src/. gen; echo $INPUT_N",
            "mkdir -p gen; echo $INPUT_N >gen/a; rm -f gen/b",
        ],
        "reads": ["src"],
        "writes": ["gen/**"],
    },
    "tidy": {
        "for_each": ["x", "y"],
        "run": [
            "mkdir -p tidy; cat conf/$ITEM 2>/dev/null | tr 0 1 >tidy/$ITEM",
            "mkdir -p tidy; echo >>conf/$ITEM; cp conf/$ITEM tidy/$ITEM",
        ],
        "reads": ["conf/${{ item }}"],
        "writes": ["conf/${{ item }}", "tidy/${{ item }}"],
    },
    "sum": {
        "needs": ["join", "copy"],
        "env": {"SAID": "${{ nodes.join.output }}"},
        "run": ["cksum <out/all; echo $SAID", "cat out/all; seq 20000"],
        "reads": ["out/all"],
    },
}


class World:
    """Two folders that get the same edits. Only the first has the cache."""

    def __init__(self, scratch, seed):
        self.random = random.Random(seed)
        self.projects = []
        for name in ("cached", "plain"):
            (scratch / name).mkdir()
            self.projects.append(project := Project(scratch / name))
            project.write(".gitignore", "/out\n/graph.json\n")
            for path in SOURCES:
                project.write(path, "0")
            if seed % 3 < 2:
                project.git("init", "-q")
        self.version = dict.fromkeys(NODES, 0)
        self.mode, self.n = "0", "0"

    def edit(self):
        choose, text = self.random.choice, self.random.choice("01")
        what = choose(["write", "write", "hide", "chmod", "delete", "delete", "mode", "n", "graph"])
        name = choose(choose([SOURCES, MADE]))
        if what in ("mode", "n"):
            setattr(self, what, text)
        elif what == "graph":
            self.version[choose([*NODES])] = int(text)
        for path in (project.path / name for project in self.projects):
            if what == "delete":
                shutil.rmtree(path) if path.is_dir() else path.unlink(missing_ok=True)
            elif what == "write" and "/" in name:
                path.parent.mkdir(exist_ok=True)
                path.write_text(text)
            elif what == "chmod" and name in SOURCES and path.exists():
                path.chmod(path.stat().st_mode ^ 0o111)
            elif what == "hide" and path.is_file():
                # The same size and the same mtime.
                was = path.stat()
                path.write_text(text * was.st_size)
                os.utime(path, ns=(was.st_atime_ns, was.st_mtime_ns))
        return what, name, text

    def run(self, project, cache):
        nodes = {
            name: node | {"run": node["run"][self.version[name]], "cache": cache}
            for name, node in NODES.items()
        }
        graph = {"inputs": {"n": {}}, "nodes": nodes}
        project.write("graph.json", json.dumps(graph))
        status = project.json("run", "graph.json", self.n, env={"MODE": self.mode})
        nodes = status["nodes"].items()
        outputs = {
            name: (one.get("ref") or {}).get("sha256") or one["output"] for name, one in nodes
        }
        files = {
            str(path.relative_to(project.path)): path.read_bytes()
            for top in ("src", "conf", "out", "gen", "tidy")
            for path in (project.path / top).rglob("*")
            if path.is_file()
        }
        return (outputs, files), sum("cached" in one for _, one in nodes)


@pytest.mark.parametrize("seed", SEEDS)
def test_a_cached_run_equals_an_uncached_one(tmp_path, seed):
    world, edits, hits = World(tmp_path, seed), [], 0
    cached, plain = world.projects
    for _ in range(STEPS):
        got, reused = world.run(cached, True)
        assert got == world.run(plain, False)[0], edits
        hits += reused
        edits.append([world.edit() for _ in range(world.random.randint(1, 3))])
    assert hits, "nothing was reused, so this proves nothing"
