import re

import pytest
from support.project import Project


@pytest.fixture
def project(tmp_path):
    """An empty folder with a scratch home, in which the real `piton` command is run."""
    made = Project(tmp_path)
    yield made
    made.close()


def pytest_terminal_summary(terminalreporter):
    """One line for all the tests that `need` skipped."""
    reasons = [report.longrepr[2] for report in terminalreporter.stats.get("skipped", ())]
    found = (re.fullmatch("Skipped: (.*) is not installed", reason) for reason in reasons)
    if absent := [match[1] for match in found if match]:
        terminalreporter.write_line(
            f"{len(absent)} tests were skipped for lack of {', '.join(sorted(set(absent)))}. "
            "To get them, install micromamba and run `make tools`, which uses sudo and apt-get.",
            yellow=True,
        )
