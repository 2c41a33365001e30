import shutil

import pytest

from piton.control import library
from piton.control.library import sync
from piton.control.library.catalog import list_graphs, load_named, save_graph
from piton.control.library.trust import own_edit, require_trust, trust
from piton.errors import InvalidGraph, NotFound, PitonError, Refused, Unavailable

pytestmark = pytest.mark.usefixtures("in_process")


def says(word):
    return f"# A comment.\nnodes:\n  say: echo {word} >> trace.txt\n"


@pytest.fixture
def upstream(project):
    """Commits files to a repository beside the project, and gives its URL."""
    folder = project.home / "team-graphs"
    project.git("init", "-q", "-b", "main", str(folder))

    def commit(**graphs):
        for name, text in graphs.items():
            project.write(folder / "graphs" / f"{name}.yaml", text)
        project.git("-C", str(folder), "add", ".")
        project.git("-C", str(folder), "commit", "-qm", "Change", "--allow-empty")
        return folder.as_uri()

    return commit


def test_project_over_user_over_synced_over_built_in(api, project, upstream):
    def scope():
        return next(e.scope for e in list_graphs(api.workspace) if e.name == "audit")

    assert scope() == "built-in"
    said = project.piton("library", "sync", upstream(audit=says("synced"))).stdout
    assert "stand in for built-in graphs: audit" in said
    assert scope() == "synced"
    project.write("mine.yaml", says("user"))
    project.piton("library", "save", "mine.yaml", "--as", "audit", "--user")
    api.start("audit").drive()
    project.write("mine.yaml", says("project"))
    project.piton("library", "save", "mine.yaml", "audit")
    project.piton("run", "audit")
    assert project.lines() == ["user", "project"]
    assert "(in place of the user one)" in project.piton("library").stdout
    assert project.piton("library", "show", "audit").stdout.endswith(says("project"))


def test_a_clone_runs_nothing_of_its_own_by_name_until_it_is_trusted(project):
    project.write(".piton/graphs/ship.yaml", says("graph"))
    project.write(".piton/config.toml", '[hooks]\nrun_ended = "echo hook >> trace.txt"')
    project.write("monitoring", says("planted"))
    for words in (["run", "ship"], ["run", "monitoring"], ["panel", "review", "s"], ["auto", "t"]):
        assert "piton trust" in project.piton(*words, code=2).stderr
    assert "ship" in project.piton("library", "list").stdout
    assert "not trusted  .piton/config.toml" in project.piton("trust", "--check", code=1).stdout
    project.piton("trust", code=2, env={"PITON_NODE": "a"})
    assert project.lines() == []
    project.piton("trust")
    project.piton("run", "ship")
    assert project.lines()[0] == "graph"


def test_trust_covers_these_bytes_in_this_folder(api, project):
    require_trust(project.path)
    graph = project.write(".piton/graphs/ship.yaml", says("a"))
    trust(project.path)
    require_trust(project.path)
    with pytest.raises(Refused, match="new"):
        require_trust(shutil.copytree(project.path, project.home / "clone"))
    graph.write_text(says("b"))
    with pytest.raises(Refused, match=r"ship.yaml' \(changed\)"):
        require_trust(project.path)


def test_the_users_own_edit_does_not_trust_a_strangers_files(api, project):
    config = project.write(".piton/config.toml", "# theirs\n")
    project.write(".piton/graphs/theirs.yaml", says("theirs"))
    project.write("mine.yaml", says("mine"))
    with own_edit(project.path):
        config.write_text('# theirs\nlanguage = "ko"\n')
    save_graph(project.path, "mine.yaml")
    with pytest.raises(Refused, match="piton trust"):
        save_graph(project.path, "theirs", user=True)
    assert project.json("trust", "--check", code=1)["trusted"] == [".piton/graphs/mine.yaml"]


def test_save_checks_the_graph_and_replaces_nothing_unasked(api, project):
    project.write("bad.yaml", "nodes:\n  a: {needs: [b], run: x}")
    with pytest.raises(InvalidGraph):
        save_graph(project.path, "bad.yaml")
    project.write("one.json", '{"nodes": {"a": "true"}}')
    with pytest.raises(PitonError, match="cannot be a library name"):
        save_graph(project.path, "one.json", "../up")
    assert not (project.path / ".piton").exists()
    save_graph(project.path, "one.json")
    project.write("one.yaml", says("new"))
    with pytest.raises(Refused, match="--force"):
        save_graph(project.path, "one.yaml")
    save_graph(project.path, "one.yaml", force=True)
    assert [path.name for path in (project.path / ".piton/graphs").iterdir()] == ["one.yaml"]


def test_a_saved_graph_takes_the_files_that_it_names_along(api, project):
    project.write("src/prompt.md", "The prompt.")
    project.write("src/inner.yaml", says("inner"))
    project.write("src/g.yaml", "nodes:\n  a: {agent: {file: prompt.md}}\n  b: {graph: inner.yaml}")
    save_graph(project.path, "src/g.yaml")
    shutil.rmtree(project.path / "src")
    a, b = load_named("g", project.path).nodes
    assert (a.body, b.inner.nodes[0].id) == ("The prompt.", "say")


def test_a_broken_graph_is_listed_with_its_problem(api, project):
    project.write(".piton/graphs/broken.yaml", "nodes: [")
    assert "broken.yaml" in list_graphs(project.path)[0].problem


def test_sync_updates_follows_its_ref_and_loses_nothing(api, project, upstream):
    url = upstream(ship=says("one"))
    project.git("-C", str(project.home / "team-graphs"), "tag", "v1")
    sync.sync(url)
    sync.sync(url, name="z-pinned", ref="v1")
    upstream(ship=says("two"))
    latest, pinned = sync.sync()
    assert latest.commit != pinned.commit
    ship = library.find("ship", project.path)
    assert ship.read_text() == says("two")

    with pytest.raises(Unavailable, match="nothing was changed"):
        sync.sync(url, ref="no-such-branch")
    with pytest.raises(Refused, match="another repository"):
        sync.sync((project.home / "other/team-graphs.git").as_uri())
    ship.write_text(says("edited"))
    with pytest.raises(Refused, match="local edits"):
        sync.sync()
    assert ship.read_text() == says("edited")
    sync.unsync("team-graphs")
    assert library.find("ship", project.path).read_text() == says("one")
    with pytest.raises(NotFound):
        sync.unsync("..")
