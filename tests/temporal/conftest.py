import uuid

import pytest
from support.model_server import model  # noqa: F401
from support.pool import Temporal, Worker
from support.project import until

SECRET = "hunter2-only-on-workers"


@pytest.fixture(scope="session")
def server(tmp_path_factory):
    made = Temporal(tmp_path_factory.mktemp("temporal"))
    yield made
    made.kill()


@pytest.fixture(scope="session")
def pair(server, tmp_path_factory):
    """Two workers with one slot each, for the tests that do them no harm."""
    folder = tmp_path_factory.mktemp("pair")
    env = {"PATH": "/usr/bin:/bin", "HOME": str(folder), "TEMPORAL_ADDRESS": server.address}
    workers = [Worker(folder / name, "pair", 1, env | {"TOKEN": SECRET}) for name in "ab"]
    yield [worker.says("[ready]") for worker in workers]
    for worker in workers:
        worker.close()


class Pool:
    """A project whose runs go to a queue of its own."""

    def __init__(self, project, server):
        self.project = project
        self.queue = uuid.uuid4().hex[:8]
        self.workers = []
        self.secret = SECRET
        self.here = project.home
        project.env["TEMPORAL_ADDRESS"] = server.address

    def worker(self, slots=1, **env):
        folder = self.project.path.with_name(f"worker{len(self.workers) + 1}")
        self.workers.append(Worker(folder, self.queue, slots, self.project.env | env))
        return self.workers[-1].says("[ready]")

    def graph(self, text):
        """HERE stands for a folder through which the test and its commands signal."""
        self.project.graph(text.replace("HERE", str(self.here)).replace("QUEUE", self.queue))

    def run(self, *args, **options):
        return self.project.run("--queue", self.queue, *args, **options)

    def start(self, *args):
        return self.project.start("run", "graph.yaml", "--queue", self.queue, *args)

    def use_store(self):
        self.store = self.project.path.with_name("store")
        self.project.env["PITON_STORE"] = str(self.store)

    def use_git(self, **files):
        self.use_store()
        self.project.git("init", "-q")
        for name, text in {"src/a.txt": "old\n", "README": "read me\n", **files}.items():
            self.project.write(name, text)
        self.project.git("add", ".")
        self.project.git("commit", "-qm", "Start")

    def lost_after(self, seconds):
        self.project.write(".piton/config.toml", f"[executors.temporal]\nlost_after = {seconds}\n")

    def lines(self, name="trace"):
        return self.project.lines(self.here / name)

    def pid(self, name="pid"):
        return int(until(lambda: self.lines(name))[0])

    def release(self, name="go"):
        (self.here / name).touch()

    def node(self, name):
        return self.project.status()["nodes"][name]


@pytest.fixture
def pool(project, server):
    made = Pool(project, server)
    yield made
    for worker in made.workers:
        worker.close()


@pytest.fixture
def shared(pool, pair):
    """The pool, with the two standing workers."""
    pool.queue = "pair"
    return pool
