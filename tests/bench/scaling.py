"""The CPU time of ten times the work, as a ratio."""

from __future__ import annotations

from collections.abc import Callable
from functools import partial

from measure import CTX, HONEST, medians, ratio, row, scratch, tag, with_tasks


def tags(kind: str, size: int) -> float:
    with scratch() as project:
        project.write("loop.log", "".join(tag(kind, f"Item number {n}") for n in range(size)))
        seconds = project.cpu_seconds(CTX, "watch", "--once", "--log", "loop.log")
        assert project.run(CTX, kind, "list").stdout.count(b"Item number") == size
        return seconds


def tags_on_tasks(kind: str, size: int) -> float:
    with scratch() as project:
        project.write(".context/TASKS.md", "".join(f"- [ ] Item number {n} #id:t{n}\n" for n in range(size)))
        line = '<context-update type="{kind}" task="t{n}">Seen</context-update>\n'
        project.write("loop.log", "".join(line.format(kind=kind, n=n) for n in range(size)))
        seconds = project.cpu_seconds(CTX, "watch", "--once", "--log", "loop.log")
        assert (project.root / ".context/TASKS.md").read_text().count("[x]" if kind == "complete" else "Seen") == size
        return seconds


def truncated_plan(size: int) -> float:
    with scratch() as project:
        command = with_tasks(project, size, f"echo '- [ ] t0' > .context/TASKS.md; {HONEST}")
        seconds = project.cpu_seconds(*command, exits=10)
        assert project.run(CTX, "task", "list", "--all").stdout.count(b"\n") >= size
        return seconds


def rollback(size: int) -> float:
    with scratch() as project:
        for n in range(size // 2):
            project.write(f"old/{n % 100}/{n}", "old\n")
        folders = " ".join(f"new/{n}" for n in range(100))
        edits = f"n=0; while [ $n -lt {size // 2} ]; do f=$((n % 100))/$n; echo $n > old/$f; echo $n > new/$f; n=$((n+1)); done"
        command = with_tasks(project, 1, f"mkdir -p {folders}; {edits}; echo SYSTEM_CONVERGED")
        seconds = project.cpu_seconds(*command, "--gate", "test ! -d new", "--retries", "0", exits=10)
        assert not project.run("git", "status", "--porcelain").stdout
        return seconds


def iteration(size: int) -> float:
    """The difference between a long and a short run leaves out starting and finishing."""

    def run(iterations: int) -> float:
        with scratch() as project:
            command = (*with_tasks(project, size, HONEST), "--gate", "true", "--max-iterations", str(iterations))
            return project.cpu_seconds(*command, exits=11)

    return (run(25) - run(5)) / 20


def scaling() -> None:
    cases: tuple[tuple[str, Callable[[int], float], int, int, str], ...] = (
        ("task tags in one log", partial(tags, "task"), 10_000, 1000, "12x"),
        ("learning tags in one log", partial(tags, "learning"), 10_000, 1000, "12x"),
        ("`complete` tags in one log", partial(tags_on_tasks, "complete"), 10_000, 1000, "12x"),
        ("`note` tags in one log", partial(tags_on_tasks, "note"), 10_000, 1000, "12x"),
        ("tasks put back in a truncated plan", truncated_plan, 3000, 300, "12x"),
        ("files rolled back", rollback, 20_000, 2000, "12x"),
        ("tasks in the plan of one iteration", iteration, 10_000, 100, "3x"),
    )
    for name, measure, large, small, target in cases:
        row(f"CPU, {large:,} {name} / {small:,}", ratio(*medians(3, partial(measure, large), partial(measure, small))), target)
