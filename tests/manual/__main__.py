"""`make docs`: rewrite the generated tables and the examples' output, in some pages or in all."""

import sys
import tempfile
from contextlib import closing
from pathlib import Path

from support.project import Project

from manual import PAGES, SKILL_FIELDS, examples, regions

for page in map(Path, sys.argv[1:] or [*PAGES, SKILL_FIELDS]):
    old = page.read_text()
    with tempfile.TemporaryDirectory() as scratch, closing(Project(Path(scratch))) as project:
        new = examples.refreshed(regions.refreshed(old), project)
    if new != old:
        page.write_text(new)
        print("rewrote", page)
