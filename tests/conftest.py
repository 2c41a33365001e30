import pytest
from support.project import Project


@pytest.fixture
def project(tmp_path):
    """An empty folder with a scratch home, in which the real `piton` command is run."""
    made = Project(tmp_path)
    yield made
    made.close()
