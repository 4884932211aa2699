"""A repository of 50,000 files, a memory of 30,000 learnings, and how often the gate runs."""

from __future__ import annotations

import shutil
import statistics
import time
from functools import partial
from itertools import pairwise

from measure import CTX, HONEST, Project, medians, ratio, row, scratch, with_tasks

FILES = 50_000
TASKS = 8


def fill(project: Project) -> tuple[str, ...]:
    for n in range(FILES):
        project.write(f"src/{n % 50}/{n // 50 % 40}/file{n}.txt", f"The text of file {n}.\n" * 40)
    # Or the first commit would start one in the background.
    project.run("git", "config", "--global", "gc.auto", "0")
    project.run("git", "config", "--global", "maintenance.auto", "false")
    starts = project.root.parent / "starts"
    starts.mkdir()
    command = with_tasks(project, TASKS, f'date +%s.%N >> {starts}/log; {HONEST}', ())
    project.run("git", "gc", "--quiet")
    return (*command, "--gate", "true")


def checkout(project: Project) -> float:
    seconds = project.seconds("git", "worktree", "add", "--quiet", "--detach", "../plain")
    shutil.rmtree(project.root.parent / "plain")
    project.run("git", "worktree", "prune")
    return seconds


def git_status(project: Project) -> float:
    return medians(7, partial(project.seconds, "git", "status", "--porcelain"))[0]


def many_files() -> None:
    with scratch() as project:
        command = fill(project)
        log = project.root.parent / "starts/log"
        for name, flags in (("off", ()), ("on", ("--sandbox", "--sandbox-write", str(log.parent)))):
            firsts: list[float] = []
            tasks: list[float] = []

            def run(flags: tuple[str, ...] = flags, firsts: list[float] = firsts, tasks: list[float] = tasks) -> float:
                log.write_text("")
                began = time.time()
                project.run(*command, "--branch", "night", *flags)
                starts = [float(line) for line in log.read_text().split()]
                project.run("git", "branch", "-D", "night")
                assert len(starts) == TASKS
                firsts.append(starts[0] - began)
                # The first also makes the workspace for the checks.
                tasks.extend(later - earlier for earlier, later in pairwise(starts[1:]))
                return firsts[-1]

            start, status, plain = medians(4, run, partial(git_status, project), partial(checkout, project))
            row(f"{FILES:,} files, sandbox {name}: until the first agent / a plain checkout", ratio(start, plain), "2x")
            row(f"{FILES:,} files, sandbox {name}: each task / `git status`", ratio(statistics.median(tasks), status), "6x")


def gate_runs() -> None:
    with scratch() as project:
        log = project.root.parent / "gate-runs"
        command = with_tasks(project, 24, f"sleep 3; {HONEST}", ("--jobs", "4"))
        project.run(*command, "--gate", f"echo >> {log}; sleep 1")
        in_run = len(log.read_text())
        row("gate runs a task, with 24 tasks on 4 workers and the verdict", f"{in_run / 24:.2f}", "1.6")
        project.run(CTX, "land")
        assert len(list(project.root.glob("t*.txt"))) == 24
        row("gate runs to land that", f"{len(log.read_text()) - in_run}", "0")


def many_learnings() -> None:
    def entry(n: int) -> str:
        words = " ".join(f"word{(n * step) % 9973}" for step in range(1, 12))
        fields = "".join(f"**{field}**: {words}\n\n" for field in ("Context", "Lesson", "Application"))
        return f"## [2026-01-01-{n:06}] Lesson {n}\n\n{fields}---\n\n"

    with scratch() as project:
        project.write(".context/LEARNINGS.md", "# Learnings\n\n" + "".join(map(entry, range(30_000))))
        size = (project.root / ".context/LEARNINGS.md").stat().st_size / 1e6
        learn = """echo "<context-update type=\\"learning\\">Of $CTX_TASK</context-update>" """
        megabytes = project.megabytes(*with_tasks(project, 4, f"{learn}; {HONEST}", ()), "--gate", "true")
        assert (project.root / ".context/LEARNINGS.md").read_text().count("] Of t") == 4
        row(f"`run`, 30,000 learnings ({size:.1f} MB)", "", "100 MB", megabytes)


def large() -> None:
    many_files()
    gate_runs()
    many_learnings()
