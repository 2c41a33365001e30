"""How a runner and a worker are told where the server is, and how to prove who they are."""

import asyncio
import contextlib
import shutil
import ssl
import subprocess
import sys
import threading

import pytest
from support.project import need

from piton.errors import PitonError
from piton.execution import temporal
from piton.execution.store import Store
from piton.execution.temporal.settings import read_settings
from piton.folder import digest_of
from piton.graph.config import Config


@pytest.fixture
def settings(monkeypatch):
    def read(env, store=None, **table):
        monkeypatch.setattr("os.environ", env)
        return read_settings(Config(executors={"temporal": table}, store=store))

    return read


def certificate(folder, name, *signing):
    command = [need(shutil.which("openssl"), "openssl"), "req", "-x509", "-nodes", "-days", "2"]
    command += ["-newkey", "ec", "-pkeyopt", "ec_paramgen_curve:prime256v1", "-subj", f"/CN={name}"]
    if signing:
        command += ["-addext", f"subjectAltName=DNS:{name}", *signing]
        command += ["-addext", "basicConstraints=critical,CA:FALSE"]
    command += ["-keyout", f"{name}.key", "-out", f"{name}.pem"]
    subprocess.run(command, cwd=folder, check=True, capture_output=True)


@pytest.fixture
def doorman(server, tmp_path):
    """A proxy that demands a client certificate, since the development server has no TLS."""
    certificate(tmp_path, "ca")
    for name in ("pool.test", "client"):
        certificate(tmp_path, name, "-CA", "ca.pem", "-CAkey", "ca.key")
    context = ssl.create_default_context(ssl.Purpose.CLIENT_AUTH, cafile=tmp_path / "ca.pem")
    context.load_cert_chain(tmp_path / "pool.test.pem", tmp_path / "pool.test.key")
    context.verify_mode = ssl.CERT_REQUIRED
    context.set_alpn_protocols(["h2"])

    async def copy(reader, writer):
        with contextlib.suppress(OSError), contextlib.closing(writer):
            while chunk := await reader.read(1 << 16):
                writer.write(chunk)

    async def relay(reader, writer):
        far_reader, far_writer = await asyncio.open_connection("127.0.0.1", server.port)
        await asyncio.gather(copy(reader, far_writer), copy(far_reader, writer))

    with asyncio.Runner() as runner:
        loop, done = runner.get_loop(), asyncio.Event()
        proxy = runner.run(asyncio.start_server(relay, "127.0.0.1", 0, ssl=context))
        thread = threading.Thread(target=loop.run_until_complete, args=(done.wait(),))
        thread.start()
        yield f"127.0.0.1:{proxy.sockets[0].getsockname()[1]}"
        loop.call_soon_threadsafe(done.set)
        thread.join()
        proxy.close()


def test_tls_from_the_config_and_a_client_certificate_from_variables(shared, doorman, tmp_path):
    project = shared.project
    del project.env["TEMPORAL_ADDRESS"]
    project.write(
        ".piton/config.toml",
        f"""
        [executors.temporal]
        address = "{doorman}"
        tls_server_name = "pool.test"
        tls_server_ca_cert_path = "{tmp_path}/ca.pem"
        lost_after = 3
        """,
    )
    shared.graph("nodes: {hello: echo through}")
    assert "cannot reach the Temporal server" in shared.run(code=1).text
    project.env["TEMPORAL_TLS_CLIENT_CERT_PATH"] = str(tmp_path / "client.pem")
    project.env["TEMPORAL_TLS_CLIENT_KEY_PATH"] = str(tmp_path / "client.key")
    shared.run()
    assert shared.node("hello")["output"] == "through"


def test_variables_win_over_the_config_and_a_key_is_named_but_never_written(settings):
    env = {"TEMPORAL_ADDRESS": "near:1", "TEMPORAL_NAMESPACE": "", "POOL_KEY": "k"}
    found = settings(
        env, "/mnt/a", address="far:1", namespace="n", tls=True, api_key_env="POOL_KEY"
    )
    assert found.variables == {
        "TEMPORAL_ADDRESS": "near:1",
        "TEMPORAL_NAMESPACE": "n",
        "TEMPORAL_TLS": "true",
        "TEMPORAL_API_KEY": "k",
    }
    assert found.store.url == "/mnt/a"
    assert settings({"PITON_STORE": "s3://b/c"}, "/mnt/a").store.url == "s3://b/c"


@pytest.mark.parametrize(
    ("table", "message"),
    [
        ({"adress": "x"}, 'no setting "adress". Did you mean "address"?'),
        ({"lost_after": "30s"}, "`lost_after`"),
        ({"lost_after": 0.5}, "`lost_after`"),
        ({"api_key_env": "POOL_KEY"}, "POOL_KEY, which is not set"),
    ],
)
def test_a_bad_setting_is_named(settings, table, message):
    with pytest.raises(PitonError) as raised:
        settings({}, **table)
    assert message in str(raised.value)


def test_a_missing_extra_names_the_install_command(monkeypatch):
    monkeypatch.setitem(sys.modules, "temporalio", None)
    with pytest.raises(PitonError, match=r"pip install .*\[temporal\]"):
        temporal.require_extra()
    monkeypatch.setitem(sys.modules, "s3fs", None)
    with pytest.raises(PitonError, match=r"pip install .*\[s3\]"):
        Store("s3://bucket/pool").posted("anything")


def test_a_store_refuses_damaged_content_and_is_healed_by_the_next_upload(tmp_path):
    store, file = Store(str(tmp_path / "store [1]*")), tmp_path / "file"
    file.write_text("content")
    digest = digest_of(file)
    store.put(file, digest)
    next(tmp_path.rglob(digest)).write_text("damaged")
    with pytest.raises(PitonError, match="is not what was put there"):
        store.get(digest, tmp_path / "copy")
    store.put(file, digest)
    store.get(digest, tmp_path / "copy")
    assert (tmp_path / "copy").read_text() == "content"


def test_no_message_shows_the_password_in_a_stores_url(tmp_path):
    with pytest.raises(PitonError) as raised:
        Store("mistyped://me:hunter2@host/path?signature=hunter2").get("0" * 64, tmp_path / "x")
    assert "mistyped://host/path" in str(raised.value) and "hunter2" not in str(raised.value)


def test_a_graph_with_a_queue_is_refused_before_it_starts_if_the_extra_is_missing(project):
    project.graph("nodes: {here: touch ran, there: {needs: [here], run: hostname, queue: pool}}")
    (project.home / "sitecustomize.py").write_text("import sys; sys.modules['temporalio'] = None")
    said = project.run(env={"PYTHONPATH": str(project.home)}, code=2).text
    assert "[temporal]" in said
    assert not (project.path / "ran").exists() and not project.json("runs")
