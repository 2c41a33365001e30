import json
from collections import Counter

import pytest

from piton.control.library.keywords import stems
from piton.control.library.roster import lenses, select_room
from piton.errors import PitonError
from piton.library.steps import check_citations, check_slices

pytestmark = pytest.mark.usefixtures("in_process")


def panelists(*ids, family="one"):
    found = [{"id": id, "name": id, "family": family, "lens": "A view.", "tags": []} for id in ids]
    return json.dumps({"panelists": found})


def test_the_roster_has_distinct_lenses_in_five_families(api):
    roster = lenses(api.workspace)
    assert sorted(Counter(lens.family for lens in roster).values()) == [12] * 5
    words = [stems(lens.lens) for lens in roster]
    assert max(len(a & b) / len(a | b) for a in words for b in words if a is not b) < 0.3


def test_a_room_fits_its_tensions_with_one_seat_for_each_family(api):
    room = select_room(api.workspace, ["Attacks", "measurements", "rollbacks"], size=5).room
    assert len({lens.family for lens in room}) == 5
    assert {"intruder", "undo_keeper"} & {lens.id for lens in room}
    again = select_room(api.workspace, ["attack"], exclude=["intruder"]).room
    assert "intruder" not in [lens.id for lens in again]


def test_those_who_have_sat_give_way_to_their_equals(api):
    def seat(record):
        return {lens.id for lens in select_room(api.workspace, ["zzz"], record=record).room}

    first = seat(False)
    assert seat(True) == first
    assert not seat(False) & first


def test_a_users_own_roster_replaces_the_built_in_one(project):
    (project.home / ".config/piton").mkdir(parents=True)
    (project.home / ".config/piton/panelists.json").write_text(panelists("u1", "u2", "u3"))
    assert len(project.json("panel", "lenses")["panelists"]) == 3
    project.write(".piton/panelists.json", "\ufeff" + panelists("é", "b", "c", "d"))
    room = project.json("panel", "room", "--tensions", "a,b", "--size", 3, "--exclude", "d")["room"]
    assert {lens["id"] for lens in room} == {"é", "b", "c"}


@pytest.mark.parametrize(
    ("text", "message"),
    [("[]", "A roster is"), (panelists("a", "b", "a"), "used twice"), (panelists("a"), "needs 3")],
)
def test_a_bad_roster_is_named(api, project, text, message):
    with pytest.raises(PitonError, match=message):
        lenses(api.workspace, project.write("roster.json", text))


def test_a_citation_is_confirmed_only_by_a_file_of_the_workspace(api, project):
    project.write("app.py", "x = 1\r\nif  x:\r\n\r\n    go()\r\nx = 1\r\n")
    (project.home / "secret").write_text("x = 1")

    def line(quote, file="app.py", at=4):
        found = check_citations([{"file": file, "line": at, "quote": quote}])["confirmed"]
        return found[0]["line"] if found else None

    assert (line("x = 1"), line("x = 1", at=2), line("if x:\n  go()")) == (5, 1, 2)
    assert line("x = 2") is line(" ") is line("if x:\n stop()") is None
    assert {line("x = 1", file) for file in ("../home/secret", "gone.py", ".", "a\0")} == {None}


@pytest.mark.parametrize("file", ["setup.py", "src/../setup.py", "src/**", "/src/a.py"])
def test_a_plan_cannot_widen_the_users_scope(file):
    assert check_slices([{"files": ["src/a.py"]}], ["src/**"])
    with pytest.raises(PitonError, match="must be a plain path"):
        check_slices([{"files": ["src/a.py", file]}], ["src/**"])
