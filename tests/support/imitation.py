"""Make Python behave as it does on another system, in every process that a test starts.

The keeper ignores PYTHON variables and site-packages, so the changes go into a stand-in for the
interpreter. This file is the script that the stand-in runs.
"""

import errno
import os
import runpy
import sys


def interpreter(folder, *names):
    """The path of a `python` that applies the functions below with these names."""
    path = folder / "-".join(("python", *names))
    flags = 'flags=-P; [ "$1" = -I ] && flags="-I -S"'
    command = f'exec "{sys.executable}" $flags "{__file__}" "$0" {",".join(names)} "$@"'
    path.write_text(f"#!/bin/sh\n{flags}\n{command}\n")
    path.chmod(0o755)
    return str(path)


def _refusal(number):
    def refuse(*_):
        raise OSError(number, os.strerror(number))

    return refuse


def agent_sandbox():
    """No Unix sockets, no `ps`, and nothing new in /tmp/piton-UID."""
    import _socket

    refuse, access, shared = _refusal(errno.EPERM), os.access, f"/tmp/piton-{os.getuid()}"

    def audit(event, args):
        if event == "socket.__new__" or (event == "os.mkdir" and str(args[0]).startswith(shared)):
            refuse()
        if event == "subprocess.Popen" and os.path.basename(args[0]) == "ps":
            refuse()

    sys.addaudithook(audit)
    _socket.socketpair = refuse
    os.access = lambda path, *args, **kw: str(path) != shared and access(path, *args, **kw)


def macos():
    """No /proc for Piton to read, hidden environments, and a limit on open files of 2**63 - 1."""
    import site
    import subprocess  # noqa: F401 (these look at the platform as they load)

    before = sys.path.copy()
    site.main()
    import psutil

    sys.path[:] = before
    psutil.Process.environ = lambda _: {}
    sysconf = os.sysconf
    os.sysconf = lambda name: 2**63 - 1 if name == "SC_OPEN_MAX" else sysconf(name)
    sys.platform = "darwin"


def broken_keeper():
    if "-I" in sys.argv:
        os.setsid = _refusal(errno.EPERM)


if __name__ == "__main__":
    sys.executable, names, *words = sys.argv[1:]
    for name in names.split(","):
        real, sys.executable = sys.executable, sys.orig_argv[0]
        globals()[name]()
        sys.executable = real
    while words[0] in ("-I", "-S", "-P"):
        del words[0]
    if words[0] == "-m":
        sys.argv = words[1:]
        runpy.run_module(words[1], run_name="__main__", alter_sys=True)
    else:
        sys.argv = words
        runpy.run_path(words[0], run_name="__main__")
