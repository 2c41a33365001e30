"""Check that a writer did not pass by changing the tests, and that its new tests can fail.

The writer's checks have passed on its own code with its own tests. Two more runs may follow:

    its code with the old tests    must pass, or a person is asked (`tests`)
    the old code with its tests    must fail, or the attempt fails (`fails_before`)

A worktree lacks the files that git ignores, so a failure there counts only once the same command
has passed there on the writer's whole work.
"""

from collections.abc import Iterable
from pathlib import Path

from msgspec.structs import replace

from piton.execution.attempt.check_on_tree import Failures, TreeChecks
from piton.execution.attempt.context import Attempt, Failed
from piton.graph.results import Changes, Evidence, Failure, TestEdits
from piton.graph.scopes import covers
from piton.workspace.errors import WorkspaceError
from piton.workspace.git import Change, Repo, unpack
from piton.workspace.snapshots import tree_with
from piton.workspace.testfiles import USUAL_TESTS, configures_runner, is_weakened

# How much of the failed run an approval request shows. The logs have all of it.
SUMMARY_LINES = 3
_LINK_HINT = (
    "A fresh worktree has none of the files that git ignores. If the checks need some, "
    "name them in `workspace.link` or make them in `workspace.setup`."
)


def guard_tests(attempt: Attempt) -> None:
    """Add `tests` to the result of a writer whose changes are known."""
    order, node, changes = attempt.order, attempt.node, attempt.result.changes
    passed = attempt.result.outcome == "passed"
    if changes and changes.after:
        guard = _TestGuard(attempt, changes)
        edits = guard.edits()
        attempt.update_result(tests=edits if edits.files else None)
        if passed and node.fails_before:
            edits = replace(edits, failed_before=guard.check_fails_before())
            attempt.update_result(tests=edits)
        if passed and order.tests and edits.files:
            attempt.update_result(tests=guard.check_old_tests(edits))
    elif passed and node.fails_before:
        raise Failed("start", "`fails_before` needs git, to get the old code. Run `git init`.")


class _TestGuard:
    """A writer's changes, split into tests and code."""

    def __init__(self, attempt: Attempt, changes: Changes) -> None:
        self._attempt = attempt
        self._changes = changes
        self._repo = repo = Repo.find(Path(attempt.order.workspace))
        self._checks = TreeChecks(attempt, repo)
        # The trees before the changes in `changes.files`, and before the node's failed rounds.
        self._base = self._since = changes.before
        if not attempt.workdir.is_private:
            self._base = attempt.order.since or changes.before
            self._since = attempt.order.tests_since or self._base
        self._changed = self._changed_since(self._since)
        self._config = [p for p, change in self._changed.items() if self._is_config(p, change)]
        tests = {path: c for path, c in self._changed.items() if self._is_test(path)}
        self._added = [path for path, c in tests.items() if not c.old and path not in self._config]
        self._edited = sorted({*self._config, *(path for path, c in tests.items() if c.old)})

    def edits(self) -> TestEdits:
        if not self._edited:
            return TestEdits()
        repo, changed = self._repo, self._changed
        weakened = (p for p in self._edited if self._is_test(p) and is_weakened(repo, changed[p]))
        patch = repo.patch(self._reverting(self._edited, changed), self._reverting((), changed))
        return TestEdits(
            files=self._shown(self._edited),
            patch=self._attempt.folder.store(patch),
            weakened=self._shown(weakened),
            config=self._shown(self._config),
        )

    def check_old_tests(self, edits: TestEdits) -> TestEdits:
        """`edits`, with how the node's code fares with the tests as they were.

        A request shows the failure's message after the words "With the tests as they were,".
        """
        suspect = edits.weakened or edits.config
        old_files = unpack(self._repo.run("ls-tree", "-r", "-z", "--name-only", self._since))
        if not any(self._is_test(path) for path in old_files):
            return edits
        if not self._checks.judges:
            message = "nothing could be run: there is no `check`, `verify` command or criterion."
            return replace(edits, failure=Failure("check", message) if suspect else None)
        try:
            failures = self._try_old_tests()
            if not failures:
                return replace(edits, passed_old=True)
            caused = self._new_failures(failures)
        except WorkspaceError as error:
            return _with_failure(edits, error.failure, f"nothing could be run: {error}")
        failure = next(iter((caused or failures).values()))[0]
        if caused:
            return _with_failure(edits, failure, failure.message)
        if self._attempt.node.check or (suspect and not self._verify_passed(failures)):
            also = "In a fresh worktree it fails with the new tests too, so that proves nothing."
            return _with_failure(edits, failure, f"{failure.message} {also} {_LINK_HINT}")
        # What failed may be waiting for the work of later nodes.
        return edits

    def check_fails_before(self) -> Evidence | None:
        """The check that shows the node's tests to fail without its code."""
        if not self._checks.judges:
            raise Failed("start", "`fails_before` has no command to run. Give the node a `check`.")
        changed = self._changed_since(self._attempt.order.code_since or self._since)
        code = [p for p, c in changed.items() if not (self._is_test(p) or self._is_config(p, c))]
        tree = self._reverting(code, changed)
        failures = self._checks.run(tree, "the old code with the new tests")
        if not failures:
            raise Failed(
                "evidence",
                "its checks also pass on the code as it was, so its tests prove nothing about "
                "the change. `fails_before` asks for a test that fails without the change.",
            )
        caused = self._new_failures(failures)
        failure, check = next(iter((caused or failures).values()))
        if not caused:
            message = (
                "`fails_before` cannot be shown: in a fresh worktree, even with the change, "
                f"{failure.message} {_LINK_HINT}"
            )
            raise Failed("start", message, failure.tail)
        return check

    def _try_old_tests(self) -> Failures:
        # An added test may need a helper that the old files lack, so first it is left out.
        tree = self._reverting([*self._edited, *self._added], self._changed)
        failures = self._checks.run(tree, "the new code with the old tests")
        if failures and self._added:
            # But a check may name an added file.
            tree = self._reverting(self._edited, self._changed)
            if not self._checks.run(tree, "the new code with the old and the added tests"):
                return {}
        return failures

    def _verify_passed(self, failures: Failures) -> bool:
        """Whether there is a `verify` command, and only criteria failed."""
        required = [judge.id for judge in self._checks.judges if not judge.optional]
        return bool(required) and failures.keys().isdisjoint(required)

    def _new_failures(self, failures: Failures) -> Failures:
        """Those of the failures that do not also happen with the node's whole work."""
        anyway = self._checks.run(self._reverting((), {}), "the new code with the new tests")
        return {judge: failure for judge, failure in failures.items() if judge not in anyway}

    def _changed_since(self, tree: str) -> dict[str, Change]:
        """Other nodes may have changed files too, but only outside this one's scope."""
        repo, changes, watched = self._repo, self._changes, self._attempt.workdir.watched
        assert watched
        changed = repo.diff(tree, changes.after)
        if tree == self._base:
            own = set(changes.files)
            return {path: change for path, change in changed.items() if repo.shown(path) in own}
        scope = watched.scope(repo, self._attempt.result)
        return {path: change for path, change in changed.items() if scope.holds(path)}

    def _reverting(self, paths: Iterable[str], changed: dict[str, Change]) -> str:
        """The tree of the node's work, with these paths as they were and no checks' files."""
        watched = self._attempt.workdir.watched
        assert watched
        entries = dict.fromkeys(watched.left_by_checks) | {
            path: changed[path].old for path in paths
        }
        return tree_with(self._repo, self._changes.after, entries)

    def _is_test(self, path: str) -> bool:
        return covers(self._attempt.order.tests or USUAL_TESTS, self._repo.shown(path))

    def _is_config(self, path: str, change: Change) -> bool:
        return configures_runner(self._repo, path, change)

    def _shown(self, paths: Iterable[str]) -> tuple[str, ...]:
        return tuple(map(self._repo.shown, paths))


def _with_failure(edits: TestEdits, failure: Failure, message: str) -> TestEdits:
    summary = "\n".join(failure.tail.splitlines()[-SUMMARY_LINES:])
    return replace(edits, failure=Failure(failure.kind, message, summary))
