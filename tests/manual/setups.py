"""What a page's reader already has. `<!-- setup: NAME -->` in a page calls the function NAME."""

from support.scripted_agent import script

FIX = "sed -i 's/a - b/a + b/' src/calc.py"
ACCEPT = {"verdict": "accept", "reasons": ["The fix is correct and minimal."]}


def calculator(project):
    """A git repository with a bug in src/calc.py, and a test that fails because of it."""
    project.write("src/calc.py", "def add(a, b):\n    return a - b\n")
    test = "from src.calc import add\n\n\ndef test_add():\n    assert add(2, 3) == 5\n"
    project.write("tests/test_calc.py", test)
    project.write("pytest.ini", "[pytest]\npythonpath = .\naddopts = --tb=line\n")
    project.write(".gitignore", "__pycache__/\n.pytest_cache/\n.piton/\n")
    # A fix within the same second and of the same size would leave stale bytecode in use.
    project.env |= {"PYTHONDONTWRITEBYTECODE": "1", "PYTEST_DISABLE_PLUGIN_AUTOLOAD": "1"}
    project.git("init", "-q", "-b", "main")
    project.git("config", "user.name", "Tester")
    project.git("config", "user.email", "tester@example.com")
    project.git("add", ".")
    project.git("commit", "-qm", "Add a calculator")


def agent_that_is_wrong_once(project):
    wrong = {"sh": "sed -i 's/a - b/abs(a - b)/' src/calc.py", "say": "Fixed. All tests pass."}
    right = {"sh": "sed -i 's/abs(a - b)/a + b/' src/calc.py", "say": "Fixed."}
    script(project, fix=[wrong, right], review=[ACCEPT])


def agent_that_weakens_the_test(project):
    project.git("checkout", "-q", ".")
    script(project, fix=[{"sh": "sed -i 's/== 5/!= 0/' tests/test_calc.py"}], review=[ACCEPT])


def agent_that_takes_comments(project):
    documented = """sed -i '1a\\    "Return the sum of a and b."' src/calc.py"""
    refusal = {"verdict": "revise", "reasons": ["The name is too short."]}
    script(project, fix=[{"sh": FIX}, {"sh": documented}], draft=["Ad"], review=[refusal])


def agent_that_reports_its_cost(project):
    def step(model, dollars, **rest):
        return rest | {"report": {"model": model, "cost_usd": dollars}}

    fix = [step("small", 0.02), step("medium", 0.15, sh=FIX)]
    script(project, fix=fix, review=[step("large", 0.30, say=ACCEPT)])


def agent_that_fixes(project):
    script(project, fix=[{"sh": FIX, "say": "Fixed."}], review=[ACCEPT])


def agent_that_fixes_and_explains(project):
    script(project, fix=[{"sh": FIX, "say": "Fixed."}], explain=["It subtracted b."])


def three_candidates(project):
    edits = ("sed -i 's/a - b/sum([a, b])/' src/calc.py", FIX, FIX.replace("+", "*"))
    script(project, {f"fix[{number}]": [{"sh": edit}] for number, edit in enumerate(edits, 1)})


def agent_that_plans(project):
    plan = "nodes:\n  add: {agent: Make add() add., writes: [src/calc.py], check: pytest -q}"
    script(project, {"work/add": [{"sh": FIX, "say": "Fixed."}]}, plan=[plan])


def agent_with_a_backlog(project):
    project.git("add", ".")
    project.git("commit", "-qm", "Fix add()")
    wrong = {"sh": "sed -i 's/a + b/a - b/' src/calc.py"}
    script(project, work=[{"sh": "echo 'def double(a): return 2 * a' > src/double.py"}, wrong])
