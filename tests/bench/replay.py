#!/usr/bin/env python3
"""Replays a repository's history through `ctx run`, a commit to a task, and counts what is held back."""

from __future__ import annotations

import argparse
import json
import shlex
import subprocess
from collections import Counter
from dataclasses import dataclass, field
from pathlib import Path

from measure import CTX, Project, scratch

# The reason comes only with the retry, so that the first attempt shows whether one is needed.
# As a judge it agrees, and is counted.
AGENT = """[ "$CTX_ROLE" != judge ] || { echo >> "$HOME/judges"; printf '%s. yes\\n' 1 2 3 4; exit; }
git apply --index --allow-empty "$HOME/$CTX_TASK.patch" 2>/dev/null
[ "$CTX_ATTEMPT" = 1 ] || echo '<context-update type="test-change">So it is in the history</context-update>'
echo SYSTEM_CONVERGED"""


@dataclass(frozen=True)
class Replay:
    source: str
    gate: str
    tests: str
    ctx: str
    known: dict[tuple[str, str], bool] = field(default_factory=dict)

    def git(self, project: Project, *arguments: str) -> bytes:
        return project.run("git", "-C", self.source, *arguments).stdout

    def unpack(self, project: Project, commit: str, *paths: str) -> None:
        project.run("sh", "-c", 'git -C "$0" archive "$@" | tar -xm', self.source, commit, *paths)

    def passes(self, code: str, tests: str) -> bool:
        """The gate on one commit's code with another's test folder, without ctx."""
        if (code, tests) not in self.known:
            with scratch() as project:
                self.unpack(project, code)
                project.run("sh", "-c", f"rm -rf {self.tests}")
                self.unpack(project, tests, self.tests)
                self.known[code, tests] = project.run("sh", "-c", self.gate, check=False).returncode == 0
        return self.known[code, tests]

    def is_green(self, revision: str) -> bool:
        commit = subprocess.check_output(["git", "-C", self.source, "rev-parse", revision], text=True).strip()
        return self.passes(commit, commit)

    def outcomes(self, commits: list[str]) -> tuple[dict[str, tuple[str, str]], dict[str, int]]:
        """One run with a task for each commit. How each ended and why, and what was run for them."""
        with scratch() as project:
            self.unpack(project, f"{commits[0]}^")
            project.run("rmdir", ".context")
            project.run("git", "init", "-q")
            project.run("git", "add", "--force", "-A")
            project.run(self.ctx, "init", "--ralph")
            for before, commit in zip([f"{commits[0]}^", *commits], commits):
                (project.root.parent / f"{commit}.patch").write_bytes(self.patch(project, before, commit))
                project.run(self.ctx, "add", "task", commit)
            project.commit()
            project.write("../agent.sh", AGENT)
            project.write("../judges", "")
            gate = f'echo >> "$HOME/gates"; {self.gate}'
            project.run(self.ctx, "run", "--agent-cmd", 'sh "$HOME/agent.sh"', "--setup", "", "--gate", gate, check=False)
            report = json.loads(project.run(self.ctx, "report", "--json").stdout)
            if len(commits) > 1:
                print(report["verdict"]["words"])
            names = {("done", 1): "closed", ("review", 1): "review", ("review", 2): "needed a reason", ("done", 2): "retried"}
            ends = {
                task["title"]: (names.get((task["state"], task["attempts"]), "refused"), task["reason"] or "")
                for task in report["tasks"]
            }
            # The first run is the one before any work.
            runs, judges = (len((project.root.parent / name).read_text()) for name in ("gates", "judges"))
            return ends, {"gate runs": runs - 1, "judges": judges}

    def patch(self, project: Project, before: str, commit: str) -> bytes:
        return self.git(project, "diff", "--binary", before, commit, "--", ".", ":!.gitignore")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("repository", type=Path)
    parser.add_argument("--gate", required=True)
    parser.add_argument("--tests", required=True, help="the folder of the tests, or their glob, for the comparison without ctx")
    parser.add_argument("--commits", type=int, default=40)
    parser.add_argument("--tip", default="HEAD")
    parser.add_argument("--touching", default="", help="take only commits that change one of these paths")
    parser.add_argument("--ctx", default=CTX)
    options = parser.parse_args()
    replay = Replay(str(options.repository.resolve()), options.gate, options.tests, options.ctx)
    with scratch() as project:
        selection = ("--first-parent", "--min-parents=1", f"-{options.commits}", options.tip, "--")
        commits = replay.git(project, "rev-list", *selection, *shlex.split(options.touching)).decode().split()
        commits = [commit for commit in reversed(commits) if replay.patch(project, f"{commit}^", commit)]
    green = [commit for commit in commits if replay.is_green(f"{commit}^") and replay.is_green(commit)]
    print(f"{len(commits) - len(green)} of {len(commits)} are left out")
    for name, groups in (("a run for each", [[commit] for commit in green]), ("one run", [green])):
        totals: Counter[str] = Counter()
        for group in groups:
            ends, runs = replay.outcomes(group)
            totals.update(runs)
            for commit in group:
                outcome, why = ends[commit]
                totals[outcome] += 1
                if outcome != "closed":
                    earlier = "pass" if replay.passes(commit, f"{commit}^") else "fail"
                    print(f"{commit[:8]} {outcome}; the earlier tests {earlier}; {why}", flush=True)
        print(f"{name}: {json.dumps(totals, sort_keys=True)}", flush=True)


if __name__ == "__main__":
    main()
