import re
import shlex
import shutil
from pathlib import Path

import pytest
import skills_ref
from support.stock_agent import sample

from piton import formats
from piton.control import library
from piton.control.library import skills
from piton.control.library_runs import panels
from piton.errors import PitonError
from piton.graph.kinds import KINDS

pytestmark = pytest.mark.usefixtures("in_process")

SKILLS = sorted((Path(__file__).parents[2] / "skills").iterdir())


def blocks(language, *files):
    text = "\n".join(file.read_text() for file in files)
    return re.findall(rf"```{language}\n(.*?)```", text, re.S)


def commands(*files):
    lines = "".join(blocks("sh", *files)).splitlines()
    return [shlex.split(line)[1:] for line in lines if line.strip()]


def test_each_panel_has_a_skill_and_each_skill_is_valid():
    assert {path.name for path in SKILLS} == {"piton", *(f"piton-{p}" for p in library.PANELS)}
    for path in SKILLS:
        assert skills_ref.validate(path) == skills.check_skill(path) == []
        assert "Use only when" in skills_ref.read_properties(path).description


def test_the_commands_of_the_main_skill_work(project):
    sample(project)
    files = [SKILLS[0] / "SKILL.md", *SKILLS[0].glob("references/*")]
    for words in commands(*files):
        if words[0] == "submit":
            Path(project.json("next", "last")["pending"][0]["file"]).write_text("The contract.")
        parks = words[0] in ("run", "submit") and "--dry-run" not in words
        assert project.piton(*words, code=4 if parks else 0).stdout
    assert project.statuses()["make"] == "waiting"
    project.piton("wait", code=4)
    project.piton("logs", "last", "scope")
    project.piton("retry", "last", code=4)


def test_the_skills_graphs_are_valid_and_show_every_kind_of_node():
    loaded = [formats.load_inline(text) for text in blocks("yaml", *SKILLS[0].glob("references/*"))]
    assert [one.warnings for one in loaded] == [()] * len(loaded)
    assert {node.kind for one in loaded for node in one.graph.nodes} == set(KINDS)


@pytest.mark.parametrize("skill", SKILLS[1:], ids=lambda path: path.name)
def test_the_commands_of_a_panel_skill_work(project, skill):
    # With one phase, the real launcher gets to `chain` quickly. The ladders have their own test.
    name = skill.name.removeprefix("piton-")
    inputs = library.find(name, project.path).read_text().partition("nodes:")[0]
    ground = "{turn: Answer., handoff: '${{ inputs.dir }}/ground.md'}"
    text = (
        f"{inputs}nodes: {{ground: {ground}}}\noutputs: {{final: '${{{{ nodes.ground.output }}}}'}}"
    )
    project.write(project.home / f".config/piton/graphs/{name}.yaml", text)
    for words in commands(skill / "SKILL.md"):
        if words[1] == "chain":
            project.piton("panel", "resume", words[2], code=1)
            project.write(f"{words[2]}/ground.md", "The answer.")
            project.piton("panel", "resume", words[2])
        pauses = words[1] in (name, "resume", "chain")
        said = project.piton(*words, code=int(pauses)).stdout
        assert ("PAUSE ground" in said) == pauses


def test_install_serves_each_agent_at_either_scope(api, project):
    def homes(root):
        found = root.glob("**/piton/SKILL.md")
        return {str(path.parents[1].relative_to(root)).removesuffix("/skills") for path in found}

    project.piton("skills", "install")
    assert homes(project.path) == {".claude", ".agents"}
    assert skills_ref.validate(project.path / ".claude/skills/piton") == []
    assert (project.path / ".agents/skills/piton/references/graphs.md").is_file()
    skills.install_skills(skills.skill_folders(project.path, ["all"]))
    shared = {".claude", ".agents", ".cursor", ".gemini"}
    assert homes(project.path) == shared | {".opencode", ".github"}
    project.piton("skills", "install", "--user", "--agent", "all")
    assert homes(project.home) == shared | {".config/opencode", ".copilot"}


def test_install_updates_its_own_files_and_never_an_edit(project):
    source = shutil.copytree(SKILLS[0], project.path / "source/piton")
    folders = [project.path / name for name in ("untouched", "edited", "crlf", "foreign")]
    foreign = project.write("foreign/piton/SKILL.md", "Someone else's.")

    def install():
        return [one.outcome for one in skills.install_skills(folders, [str(source)])]

    assert install() == ["installed", "installed", "installed", "kept"]
    assert install() == ["unchanged", "unchanged", "unchanged", "kept"]
    edited = project.write("edited/piton/SKILL.md", "Mine now.")
    crlf = project.path / "crlf/piton/SKILL.md"
    crlf.write_bytes(crlf.read_bytes().replace(b"\n", b"\r\n"))
    with (source / "SKILL.md").open("a") as file:
        file.write("A later version.\n")
    assert install() == ["updated", "kept", "updated", "kept"]
    assert project.lines("untouched/piton/SKILL.md")[-1] == "A later version."
    assert (edited.read_text(), foreign.read_text()) == ("Mine now.", "Someone else's.")


@pytest.mark.parametrize(
    ("shape", "files"),
    [("prose", []), ("single", ["final.md"]), ("setup-execute", ["levelset.md", "final.md"])],
)
def test_a_new_skill_is_valid_and_runs_in_its_shape(project, shape, files):
    about = 'Notes: "quoted" --- # 릴리스 $name'
    project.piton("skills", "new", "notes", "--shape", shape, "--description", about)
    skill = project.path / "skills/notes"
    assert skills_ref.validate(skill) == []
    assert skills_ref.read_properties(skill).description == about
    start, *resume = commands(skill / "SKILL.md") or [["panel", "notes", "s"]]
    said = project.piton(*start, code=int(bool(files))).stdout
    for file in files:
        assert f"Write {project.path}/notes-session/{file}" in said
        project.write(f"notes-session/{file}", "Done.")
        said = project.piton(*resume[0], code=int(file != "final.md")).stdout
    assert ("Complete: " if files else "nothing runs") in said


@pytest.mark.parametrize("name", ["Upper", "a_b", "../up", "a--b", "x" * 65, "status", "taken"])
def test_a_name_that_could_not_work_is_refused(project, name):
    taken = project.write("taken/SKILL.md", "Mine.")
    with pytest.raises(PitonError):
        skills.new_skill(name, project.path, "single")
    assert [path.name for path in project.path.iterdir()] == ["taken"]
    assert taken.read_text() == "Mine."


def test_a_skill_written_for_skill_dag_keeps_its_shape(api, project):
    header = (
        "\ufeff---\r\nname: old_one\r\ndescription: Not: valid: YAML\r\nshape: single\r\n---\r\n"
    )
    project.write(".claude/skills/old_one/SKILL.md", header)
    assert panels.find_panel(api, "old_one").source.name == "skill-single"


def test_check_names_each_problem(project):
    project.write("a/SKILL.md", "---\nname: b\ndescripton: x\n---\n")
    project.write("c/SKILL.md", "No front matter.")
    said = project.piton("skills", "check", "a", "c", code=1).stdout
    for problem in ('Did you mean "description"', "that of its folder", "must open with front"):
        assert problem in said
