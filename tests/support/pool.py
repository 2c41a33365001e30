"""A Temporal server, an S3 server and workers, all on loopback."""

import contextlib
import os
import shutil
import signal
import socket
import subprocess
import urllib.request
from pathlib import Path

from support.project import PITON, need, until

TOOLS = Path(__file__).parents[2] / ".tools/temporal/bin"


def program(name):
    search = f"{TOOLS}{os.pathsep}{os.environ.get('PATH', '')}"
    return need(shutil.which(name, path=search), name)


def free_port():
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        return probe.getsockname()[1]


class Service:
    """A server that keeps its data in `folder`, and its port across restarts."""

    def __init__(self, folder):
        self.folder = folder
        self.process = None
        folder.mkdir(exist_ok=True)
        # Another test may take a free port before the server does.
        for _ in range(5):
            self.port = free_port()
            self.address = f"127.0.0.1:{self.port}"
            if self._came_up():
                return
        raise AssertionError((folder / "log").read_text())

    def restart(self):
        self.kill()
        until(self._came_up)

    def kill(self):
        if self.process:
            self.process.kill()
            self.process.wait()

    def _came_up(self):
        command, env = self.command()
        with (self.folder / "log").open("wb") as log:
            self.process = subprocess.Popen(
                command,
                cwd=self.folder,
                env={"HOME": str(self.folder)} | env,
                stdin=subprocess.DEVNULL,
                stdout=log,
                stderr=log,
            )
        try:
            until(lambda: self.process.poll() is not None or self.is_ready())
        except BaseException:
            self.kill()
            raise
        return self.process.poll() is None


class Temporal(Service):
    def command(self):
        return [
            *(program("temporal"), "server", "start-dev", "--headless", "--ip", "127.0.0.1"),
            *("--port", str(self.port), "--db-filename", "temporal.db"),
            *("--dynamic-config-value", "frontend.enableServerVersionCheck=false"),
        ], {"TEMPORAL_VERSION_CHECK_DISABLED": "1"}

    def is_ready(self):
        return "Temporal Server:" in (self.folder / "log").read_text()

    def stored(self):
        """Every byte that the server keeps."""
        return b"".join(path.read_bytes() for path in self.folder.glob("temporal.db*"))


class S3(Service):
    def command(self):
        (self.folder / "data/bucket").mkdir(parents=True, exist_ok=True)
        return [program("minio"), "server", "--quiet", "--address", self.address, "data"], {
            "MINIO_ROOT_USER": "tester",
            "MINIO_ROOT_PASSWORD": "dummy-password",
            "MINIO_UPDATE": "off",
            "MINIO_BROWSER": "off",
            "MINIO_CI_CD": "1",
        }

    def is_ready(self):
        direct = urllib.request.build_opener(urllib.request.ProxyHandler({}))
        with contextlib.suppress(OSError):
            return bool(direct.open(f"http://{self.address}/minio/health/cluster", timeout=5))

    @property
    def env(self):
        return {
            "PITON_STORE": "s3://bucket/pool",
            "AWS_ENDPOINT_URL": f"http://{self.address}",
            "AWS_ACCESS_KEY_ID": "tester",
            "AWS_SECRET_ACCESS_KEY": "dummy-password",
            "AWS_DEFAULT_REGION": "us-east-1",
            "AWS_EC2_METADATA_DISABLED": "true",
        }


class Worker:
    """`piton worker` in a folder of its own. Its commands find its name in $GRAPH_WORKER."""

    def __init__(self, folder, queue, slots, env):
        self.folder = folder
        self.queue = queue
        self.attempts = folder / "attempts"
        folder.mkdir()
        command = [PITON, "worker", "--queue", queue, "--slots", str(slots)]
        with (folder / "log").open("wb") as log:
            self.process = subprocess.Popen(
                [*command, "--runs-root", self.attempts],
                cwd=folder,
                env=env | {"GRAPH_WORKER": folder.name},
                stdin=subprocess.DEVNULL,
                stdout=log,
                stderr=log,
                start_new_session=True,
            )
        self.name = f"{socket.gethostname()}:{self.process.pid}"

    @property
    def log(self):
        return (self.folder / "log").read_text()

    def says(self, text):
        until(lambda: self.process.poll() is not None or text in self.log)
        assert text in self.log
        return self

    def signal(self, number=signal.SIGTERM):
        self.process.send_signal(number)

    def close(self):
        self.process.kill()
        self.process.wait()
        assert "Traceback" not in self.log, self.log
