#!/usr/bin/env python3
"""Every benchmark, on the release binary, as a Markdown table. docs/performance.md has the method.

Usage: tests/bench/run.py [follow|watch|memory|backlog|large|scaling|workers|fleet|reliability|bad_nights|report|flood|page|pulls]...
"""

from __future__ import annotations

import os
import random
import shutil
import statistics
import subprocess
import sys
import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from functools import partial
from itertools import accumulate, count
from pathlib import Path

from fleet import fleet
from large import large
from measure import (
    CTX,
    HONEST,
    REPOSITORY,
    Project,
    idle_milliseconds,
    medians,
    ratio,
    row,
    scratch,
    tag,
    with_tasks,
)
from night import bad_nights
from page import page
from pulls import pulls
from scaling import scaling

NUMBERS = count()
RANDOM = random.Random(1)
SYLLABLES = [a + b for a in ("", *"bcdfghlmnprstv") for b in ("a", "e", "i", "o", "u", "an", "er", "in")]
COMMON = ["the", "a", "of", "to", "and", "in", "is", "for", "that", "with", "it", "on", "when", "not", "be"]
WORDS = COMMON + ["".join(RANDOM.choices(SYLLABLES, k=RANDOM.randint(2, 4))) for _ in range(8000)]
ZIPF = list(accumulate(1 / rank for rank in range(1, len(WORDS) + 1)))


def prose(words: int) -> str:
    return " ".join(RANDOM.choices(WORDS, cum_weights=ZIPF, k=words))


def watch() -> None:
    lines = (f"{prose(14)}\n" + ("```sh\nnpm test\n```\n" if n % 200 == 0 else "") for n in count())
    megabyte = "".join(next(lines) for _ in range(13_000))[:999_900].rpartition("\n")[0] + "\n"
    for size in (200, 2000):
        with scratch() as project:
            with (project.root / "loop.log").open("w") as log:
                for n in range(size):
                    log.write(f"=== Iteration {n + 1} ===\n{tag('learning', f'Lesson {n}')}{megabyte}")
            command = (CTX, "watch", "--once", "--log", "loop.log")

            def afresh(measure: Callable[..., float], command: tuple[str, ...] = command) -> float:
                shutil.rmtree(project.root / ".context")
                (project.root / ".context").mkdir()
                return measure(*command)

            grep = partial(project.seconds, "grep", "-c", "context-update", "loop.log")
            times = medians(5, partial(afresh, project.seconds), grep)
            assert project.run(CTX, "learning", "list").stdout.count(b"\n") == size
            row(f"`watch --once`, {size} MB / `grep -c`", ratio(*times), "1.5x, 16 MB", afresh(project.megabytes))


def follow() -> None:
    with scratch() as project, (project.root / "loop.log").open("w") as log:
        command = [CTX, "watch", "--log", "loop.log"]
        with subprocess.Popen(command, cwd=project.root, env=project.environment(), stdout=subprocess.PIPE) as watcher:
            assert watcher.stdout
            delays = []
            for n in range(100):
                time.sleep(0.02)
                start = time.perf_counter()
                print(tag("learning", f"Lesson {n}"), file=log, flush=True)
                watcher.stdout.readline()
                delays.append((time.perf_counter() - start) * 1000)
            idle = idle_milliseconds(watcher.pid)
            watcher.kill()
        row("a tag, from written to stored", f"median {statistics.median(delays):.1f} ms, worst {max(delays):.1f} ms", "50 ms")
        row("an idle watcher, 10 s", f"{idle} ms of CPU", "none")


def fill(project: Project, size: int) -> list[str]:
    def entries(fields: tuple[str, ...]) -> str:
        def entry(n: int) -> str:
            body = "".join(f"**{field}**: {prose(17)}\n\n" for field in fields)
            return f"## [2026-01-01-{n % 240_000:06}] {prose(7)} {n}\n\n{body}---\n\n"

        return "".join(map(entry, range(size)))

    def task(n: int) -> str:
        heading = f"\n## Phase {n // 100}\n\n" if n % 100 == 0 else ""
        return f"{heading}- [{'x' if n % 3 == 0 else ' '}] {prose(9)} {n} #priority:medium #added:2026-01-01-000000\n"

    files = {
        ".context/TASKS.md": "# Tasks\n" + "".join(map(task, range(size))),
        ".context/DECISIONS.md": "# Decisions\n\n" + entries(("Context", "Rationale", "Consequence")),
        ".context/LEARNINGS.md": "# Learnings\n\n" + entries(("Context", "Lesson", "Application")),
    }
    for name, text in files.items():
        project.write(name, text)
    return list(files)


def memory() -> None:
    query = " ".join(WORDS[rank] for rank in (40, 300, 2000, 5000))
    for size in (1000, 10_000, 100_000):
        with scratch() as project:
            files = fill(project, size)
            total = sum((project.root / name).stat().st_size for name in files) / 1e6
            commands = {
                "status": (("status",), "0.5x"),
                "add task": (("add", "task"), "0.5x"),
                "add decision": (("add", "decision"), "0.5x"),
                "search": (("search", query), "1x"),
                "agent --task": (("agent", "--task", query), "1x"),
            }
            for name, (arguments, target) in commands.items():

                def call(measure: Callable[..., float], arguments: tuple[str, ...] = arguments) -> float:
                    return measure(CTX, *arguments, *[f"Item {next(NUMBERS)}"] * (arguments[0] == "add"))

                rounds = 41 if size <= 1000 else 11 if size == 10_000 else 3
                times = medians(rounds, partial(call, project.seconds), partial(project.seconds, "wc", "-w", *files))
                goal = f"{target}, 100 MB" if size == 10_000 else ""
                row(f"`{name}`, {size:,} each ({total:.1f} MB) / `wc -w`", ratio(*times), goal, call(project.megabytes))


def backlog() -> None:
    subprocess.run([REPOSITORY / "tests/agents/install.sh", "backlog"], check=True, stdout=subprocess.DEVNULL)
    theirs = str(REPOSITORY / "target/tools/bin/backlog")
    with scratch() as project:
        project.commit()
        project.run(theirs, "init", "bench", "--defaults", "--integration-mode", "none")
        project.run(theirs, "task", "create", "Template")
        first = next((project.root / "backlog/tasks").iterdir())
        titles = [prose(6) for _ in range(1000)]
        for n, title in enumerate(titles[1:], 2):
            text = first.read_text().replace("Template", title).replace("TASK-1", f"TASK-{n}").replace("task-1", f"task-{n}")
            project.write(f"backlog/tasks/task-{n} - {title.replace(' ', '-')}.md", text)
        project.write(".context/TASKS.md", "".join(f"- [ ] {title} #added:2026-01-01-000000\n" for title in titles))
        assert project.run(theirs, "task", "list", "--plain").stdout.lower().count(b"task-") >= 1000
        pairs = {
            "add": (("add", "task"), ("task", "create")),
            "list": (("task", "list"), ("task", "list", "--plain")),
            "next": (("task", "next"), ("task", "list", "--plain", "--status", "To Do", "--sort", "priority")),
        }
        for name, (ours, other) in pairs.items():

            def call(*command: str, is_addition: bool = name == "add") -> float:
                return project.seconds(*command, *[f"Item {next(NUMBERS)}"] * is_addition)

            mine, baseline = medians(5, partial(call, CTX, *ours), partial(call, theirs, *other))
            result = f"{baseline / mine:.0f}x faster ({mine * 1000:.1f} / {baseline * 1000:.0f} ms)"
            row(f"`{name}`, 1,000 tasks / Backlog.md", result, "100x faster", project.megabytes(CTX, *ours, *["x"] * (name == "add")))


SHELL_LOOP = 'n=0; while [ $n -lt $0 ]; do CTX_TASK=t$n sh agent.sh; n=$((n+1)); done'


def reliability() -> None:
    def trial(seed: int) -> tuple[bool, bool, bool]:
        dice = random.Random(seed)
        wrong = [f"t{n}-{attempt}" for n in range(20) for attempt in (1, 2) if dice.random() < 0.05]
        agent = f'case " {" ".join(wrong)} " in *" $CTX_TASK-${{CTX_ATTEMPT:-1}} "*) r=wrong;; *) r=right;; esac; '
        agent += HONEST.replace("right", "$r")

        def is_right(project: Project) -> bool:
            return sum(path.read_text() == "right\n" for path in project.root.glob("t*.txt")) == 20

        with scratch() as plain, scratch() as supervised:
            plain.write("agent.sh", agent)
            plain.run("sh", "-c", SHELL_LOOP, "20")
            ran = supervised.run(*with_tasks(supervised, 20, agent), "--gate", "! grep -qs wrong t*.txt", check=False)
            return is_right(plain), is_right(supervised), ran.returncode == 0

    with ThreadPoolExecutor(2) as pool:
        trials = list(pool.map(trial, range(200)))
    plain = sum(right for right, _, _ in trials)
    row("20 tasks, 5% wrong: a plain loop", f"{plain / 2}% right, {200 - plain} of 200 wrongly report success", "about 36%")
    false = sum(claimed and not right for _, right, claimed in trials)
    result = f"{sum(right for _, right, _ in trials) / 2}% right, {false} of 200 wrongly report success"
    row("20 tasks, 5% wrong: `run`", result, "about 95%, 0")


def report() -> None:
    with scratch() as small, scratch() as large:
        small.run(*with_tasks(small, 100, HONEST))
        large.run(*with_tasks(large, 1000, HONEST))
        for flags in ((), ("--html", "../report.html")):
            times = medians(11, *(partial(project.seconds, CTX, "report", *flags) for project in (large, small)))
            name = " ".join(("report", *flags[:1]))
            row(f"`{name}`, 1,000 iterations / 100", ratio(*times), "12x", large.megabytes(CTX, "report", *flags))


def flood() -> None:
    event = '{"type":"assistant","message":{"content":[{"type":"text","text":"' + prose(150) + '"}]}}'
    for name, source in {"lines": "yes some output", "one line": "tr '\\0' x < /dev/zero", "JSON": f"yes '{event}'"}.items():
        with scratch() as project:
            command = with_tasks(project, 1, f"{source} | head -c 1000000000; echo; {HONEST}")
            megabytes = project.megabytes(*command)
            assert b"finished" in project.run(CTX, "status", "--state").stdout
            kept = sum(path.stat().st_size for path in project.root.glob(".git/ctx/runs/*/iterations/*.log"))
            row(f"`run`, 1 GB of output as {name}", f"transcript {kept / 2**20:.0f} MiB", "32 MB", megabytes)


def own_megabytes(run: int) -> float:
    """The proportional set size of a run and its job supervisors, so that pages which they share count once."""
    total = 0
    for task in Path(f"/proc/{run}/task").glob("*/children"):
        with suppress(OSError):
            for child in task.read_text().split():
                if Path(f"/proc/{child}/exe").resolve() == Path(CTX):
                    total += pss(int(child))
    with suppress(OSError):
        total += pss(run)
    return total * 1024 / 1e6


def pss(pid: int) -> int:
    lines = Path(f"/proc/{pid}/smaps_rollup").read_text().splitlines()
    return sum(int(line.split()[1]) for line in lines if line.startswith("Pss:"))


def workers() -> None:
    for tasks, jobs, agent, gate, target in ((12, 4, 3, 0, "1.2x"), (48, 8, 3, 1, "1.33x"), (320, 32, 10, 0, "1.5x, 200 MB")):
        with scratch() as project:
            command = with_tasks(project, tasks, f"sleep {agent}; {HONEST}", ("--jobs", str(jobs)))
            gate_runs = project.root.parent / "gate-runs"
            command += ("--gate", f"echo >> {gate_runs}; sleep {gate}")
            start, peak = time.perf_counter(), 0.0
            with subprocess.Popen(command, cwd=project.root, env=project.environment(), stdout=subprocess.DEVNULL) as run:
                while run.returncode is None:
                    peak = max(peak, own_megabytes(run.pid))
                    with suppress(subprocess.TimeoutExpired):
                        run.wait(1)
            seconds, ideal = time.perf_counter() - start, tasks / jobs * (agent + gate)
            assert run.returncode == 0 and project.run("git", "ls-tree", "ctx-run").stdout.count(b".txt") == tasks
            result = f"{seconds / ideal:.2f}x ({seconds:.1f} / {ideal:.0f} s), {len(gate_runs.read_text()) / tasks:.2f} gate runs a task"
            row(f"{tasks} tasks of {agent} s, {jobs} workers, a gate of {gate} s / the ideal", result, target, peak)


def main() -> None:
    benchmarks = {each.__name__: each for each in (follow, watch, memory, backlog, large, scaling, workers, fleet, reliability, bad_nights, report, flood, page, pulls)}
    if unknown := set(sys.argv[1:]) - set(benchmarks):
        sys.exit(f"unknown benchmarks: {', '.join(unknown)}\n{__doc__}")
    if not shutil.which("time"):
        sys.exit("GNU time is needed to measure memory; Debian's package is `time`")
    if "CTX_BIN" not in os.environ:
        subprocess.run(["cargo", "build", "--release", "--locked", "--quiet"], cwd=REPOSITORY, check=True)
    print("| Benchmark | Result | Target | Peak memory |\n|---|---|---|---|")
    for name in sys.argv[1:] or benchmarks:
        # What the last one wrote would otherwise hold up the syncs of this one.
        os.sync()
        benchmarks[name]()


if __name__ == "__main__":
    main()
