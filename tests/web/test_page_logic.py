"""Runs the unit tests of the page's JavaScript, which are in unit/."""

import shutil
import subprocess
from pathlib import Path

from support.project import need


def test_the_pages_pure_modules():
    files = sorted(Path(__file__).with_name("unit").glob("*.test.js"))
    assert files
    node = need(shutil.which("node"), "node")
    done = subprocess.run([node, "--test", *files], capture_output=True, text=True, check=False)
    assert done.returncode == 0, done.stdout + done.stderr
