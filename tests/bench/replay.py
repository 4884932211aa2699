#!/usr/bin/env python3
"""Replays a repository's history through `ctx run`, a commit to a task, and counts what is held back."""

from __future__ import annotations

import argparse
import json
import shlex
from collections import Counter
from dataclasses import dataclass
from pathlib import Path

from measure import CTX, Project, scratch

# The reason comes only with the retry, so that the first attempt shows whether one is needed.
AGENT = """git apply --index --allow-empty ../change.patch 2>/dev/null
[ "$CTX_ATTEMPT" = 1 ] || echo '<context-update type="test-change">So it is in the history</context-update>'
echo SYSTEM_CONVERGED"""


@dataclass(frozen=True)
class Replay:
    source: str
    gate: str
    tests: str
    ctx: str

    def git(self, project: Project, *arguments: str) -> bytes:
        return project.run("git", "-C", self.source, *arguments).stdout

    def unpack(self, project: Project, commit: str, *paths: str) -> None:
        project.run("sh", "-c", 'git -C "$0" archive "$@" | tar -xm', self.source, commit, *paths)

    def passes(self, code: str, tests: str) -> bool:
        """The gate on one commit's code with another's test folder, without ctx."""
        with scratch() as project:
            self.unpack(project, code)
            project.run("rm", "-rf", self.tests)
            self.unpack(project, tests, self.tests)
            return project.run("sh", "-c", self.gate, check=False).returncode == 0

    def outcome(self, commit: str) -> tuple[str, str, int]:
        """How the task ended, why, and how often the gate ran for it."""
        with scratch() as project:
            self.unpack(project, f"{commit}^")
            project.run("rmdir", ".context")
            project.run("git", "init", "-q")
            project.run("git", "add", "--force", "-A")
            project.run(self.ctx, "init", "--ralph")
            project.run(self.ctx, "add", "task", "Make the next change")
            project.commit()
            patch = self.git(project, "diff", "--binary", f"{commit}^", commit, "--", ".", ":!.gitignore")
            if not patch:
                return "left out", "", 0
            (project.root.parent / "change.patch").write_bytes(patch)
            project.write("../agent.sh", AGENT)
            gate = f"echo >> ../gates; {self.gate}"
            project.run(self.ctx, "run", "--in-place", "--agent-cmd", "sh ../agent.sh", "--gate", gate, check=False)
            task = json.loads(project.run(self.ctx, "report", "--json").stdout)["tasks"][0]
            names = {("done", 1): "closed", ("review", 1): "review", ("review", 2): "needed a reason"}
            # The first run is the one before any work.
            runs = len((project.root.parent / "gates").read_text()) - 1
            return names.get((task["state"], task["attempts"]), "refused"), task["reason"] or "", runs


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("repository", type=Path)
    parser.add_argument("--gate", required=True)
    parser.add_argument("--tests", required=True, help="the folder of the tests, for the comparison without ctx")
    parser.add_argument("--commits", type=int, default=40)
    parser.add_argument("--tip", default="HEAD")
    parser.add_argument("--touching", default="", help="take only commits that change one of these paths")
    parser.add_argument("--ctx", default=CTX)
    options = parser.parse_args()
    replay = Replay(str(options.repository.resolve()), options.gate, options.tests, options.ctx)
    with scratch() as project:
        selection = ("--first-parent", "--min-parents=1", f"-{options.commits}", options.tip, "--")
        commits = replay.git(project, "rev-list", *selection, *shlex.split(options.touching)).decode().split()
    totals: Counter[str] = Counter()
    for commit in commits:
        is_green = replay.passes(f"{commit}^", f"{commit}^") and replay.passes(commit, commit)
        outcome, why, runs = replay.outcome(commit) if is_green else ("left out", "", 0)
        totals.update({outcome: 1, "gate runs": runs})
        if outcome not in ("closed", "left out"):
            earlier = "pass" if replay.passes(commit, f"{commit}^") else "fail"
            totals[f"held, earlier tests {earlier}"] += 1
            print(f"{commit[:8]} {outcome}; the earlier tests {earlier}; {why}", flush=True)
    print(json.dumps(totals, sort_keys=True))


if __name__ == "__main__":
    main()
