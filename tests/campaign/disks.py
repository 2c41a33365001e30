"""A disk that fills up or turns read-only: a small tmpfs that only the campaign can see."""

import contextlib
import ctypes
import itertools
import os
import shutil
import time
from pathlib import Path

from campaign.graphs import random_graph
from campaign.kills import await_moment, kill_at_work
from campaign.scene import FAILED, NEEDS_APPROVAL, RUN

MOST_FILLS = 5
PAGE = 4096

_NEW_USERS, _NEW_MOUNTS = 0x10000000, 0x20000
_READ_ONLY, _REMOUNT, _DETACH = 1, 32, 2
_libc = ctypes.CDLL(None, use_errno=True)


def enter_namespace():
    """Give this process and its children mounts of their own. It needs no privilege."""
    user, group = os.getuid(), os.getgid()
    _checked(_libc.unshare(_NEW_USERS | _NEW_MOUNTS))
    Path("/proc/self/setgroups").write_text("deny")
    Path("/proc/self/uid_map").write_text(f"{user} {user} 1")
    Path("/proc/self/gid_map").write_text(f"{group} {group} 1")


def full(scene, _, wanted):
    scene.use(random_graph(scene.dice, 5, ("check", "agent", "loud")))
    with _small_disk(scene):
        while scene.counts["faults"] < min(wanted, MOST_FILLS):
            if not _fill_once(scene):
                scene.judge()
                return
        scene.finish()


def read_only(scene, _, wanted):
    """The disk turns read-only under a run that has parked, or whose runner was killed."""
    dice = scene.dice
    scene.use(random_graph(dice, more=0))
    with _small_disk(scene) as disk:
        kill_at_work(scene) if dice.random() < 0.7 else scene.call(expect=NEEDS_APPROVAL)
        scene.settle()
        if dice.random() < 0.5:
            # As in a backup, which has no need of the log's index.
            (scene.folder / "journal.db-shm").unlink(missing_ok=True)
        _mount(disk, _REMOUNT | _READ_ONLY)
        lines = scene.lines()
        for words in ((), ("resume", RUN), ("pause", RUN), ("run", "graph.json", "--fresh")):
            assert "writable" in scene.call(*words, expect=FAILED)
        assert scene.lines() == lines, "a node ran that could not be recorded"
        _read(scene)
        scene.counts["faults"] += 1
        _mount(disk, _REMOUNT)
        scene.finish()


def _fill_once(scene):
    """Start a runner, fill the disk under it, and free it again. False once the run is over."""
    dice, filler = scene.dice, scene.scratch / "disk/filler"
    runner = scene.start()
    await_moment(scene, runner, most_lines=14)
    if runner.poll() is not None:
        return scene.answer(runner)
    filler.mkdir()
    _use_up_files(filler) if dice.random() < 0.25 else _use_up_space(filler, dice.randint(0, 6))
    scene.counts["faults"] += 1
    # The disk stays full until the runner has stopped, or is full only for a moment.
    runner.wait() if dice.random() < 0.7 else time.sleep(0.05)
    if runner.poll() in (FAILED, NEEDS_APPROVAL) and scene.lines():
        _read(scene)
    shutil.rmtree(filler)
    if runner.wait() != FAILED:
        return scene.answer(runner)
    assert "free some space" in runner.said().lower(), runner.said()
    scene.counts["runners that stopped with a message"] += 1
    return True


def _read(scene):
    assert RUN in scene.call("status", RUN)
    scene.call("logs", RUN)


def _use_up_space(filler, spare_pages):
    with (filler / "bytes").open("wb", buffering=0) as file:
        with contextlib.suppress(OSError):
            while True:
                file.write(bytes(1 << 20))
        file.truncate(max(file.tell() - spare_pages * PAGE, 0))


def _use_up_files(filler):
    with contextlib.suppress(OSError):
        for number in itertools.count():
            (filler / str(number)).touch()


@contextlib.contextmanager
def _small_disk(scene):
    disk = scene.scratch / "disk"
    _mount(disk, 0)
    try:
        yield disk
    except BaseException:
        shutil.copytree(scene.root, scene.scratch / "runs-at-failure")
        raise
    finally:
        _checked(_libc.umount2(bytes(disk), _DETACH))


def _mount(disk, flags):
    options = b"size=12m,nr_inodes=400"
    _checked(_libc.mount(b"tmpfs", bytes(disk), b"tmpfs", ctypes.c_ulong(flags), options))


def _checked(returned):
    if returned:
        raise OSError(ctypes.get_errno(), os.strerror(ctypes.get_errno()))
