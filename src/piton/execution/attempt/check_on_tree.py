"""Run a writer's checks on a given git tree, in a temporary worktree."""

import copy
from collections.abc import Mapping

from msgspec.structs import replace

from piton.execution.attempt import evidence
from piton.execution.attempt.context import Attempt, Failed
from piton.execution.attempt.work_folder import WorkFolder
from piton.graph.model import Node, Workspace
from piton.graph.results import Evidence, Failure
from piton.workspace.git import Repo
from piton.workspace.worktrees import usual_links

# For each node whose checks failed: why, and the check itself if it could be started.
Failures = Mapping[str, tuple[Failure, Evidence | None]]


class TreeChecks:
    def __init__(self, attempt: Attempt, repo: Repo) -> None:
        order, node = attempt.order, attempt.node
        # The nodes whose checks are run: the writer itself, or else `verify` and the criteria.
        self.judges = (replace(node, env=order.env),) if node.check else order.judges
        self._attempt = attempt
        self._repo = repo
        self._results: dict[str, Failures] = {}

    def run(self, tree: str, title: str) -> Failures:
        """`title` says in the log what the tree holds. Raises WorkspaceError if `setup` fails."""
        if tree not in self._results:
            self._results[tree] = self._run(tree, title)
        return self._results[tree]

    def _run(self, tree: str, title: str) -> Failures:
        attempt, failures = self._attempt, {}
        order = replace(attempt.order, agent=None, worktrees=self._worktrees())
        with WorkFolder(order, attempt.folder, tree=tree) as workdir:
            for number, judge in enumerate(self.judges, 1):
                trial = self._attempt_for(judge, workdir)
                try:
                    log = f"trial-{len(self._results) + 1}-{number}"
                    evidence.run_checks(trial, log, f"check on {title}")
                except Failed as error:
                    ran = trial.result.evidence[-1] if error.failure.kind == "check" else None
                    failures[judge.id] = (error.failure, ran)
        return failures

    def _attempt_for(self, judge: Node, workdir: WorkFolder) -> Attempt:
        """A copy of the attempt that runs that node's checks in that folder."""
        trial = copy.copy(self._attempt)
        trial.order = replace(trial.order, node=judge, env=judge.env)
        trial.node, trial.workdir = judge, workdir
        trial.output_file = workdir.scratch / "output.json"
        return trial

    def _worktrees(self) -> Workspace:
        order, repo = self._attempt.order, self._repo
        if order.isolation != "none" or order.worktrees.link or order.worktrees.setup:
            return order.worktrees
        return replace(order.worktrees, link=usual_links(repo, (one.cwd for one in self.judges)))
