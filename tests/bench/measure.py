"""Scratch projects, timing and reporting for the benchmarks."""

from __future__ import annotations

import os
import resource
import shutil
import statistics
import subprocess
import tempfile
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

REPOSITORY = Path(__file__).resolve().parents[2]
CTX = os.environ.get("CTX_BIN", str(REPOSITORY / "target/release/ctx"))
HONEST = 'echo right > "$CTX_TASK.txt"; echo SYSTEM_CONVERGED'


@dataclass(frozen=True)
class Project:
    """A folder with its own HOME and nothing of the caller's environment but PATH."""

    root: Path

    def environment(self) -> dict[str, str]:
        return {"PATH": os.environ["PATH"], "HOME": str(self.root.parent), "LC_ALL": "C"}

    def write(self, name: str, text: str) -> None:
        (self.root / name).parent.mkdir(parents=True, exist_ok=True)
        (self.root / name).write_text(text, encoding="utf-8")

    def run(self, *command: str, check: bool = True) -> subprocess.CompletedProcess[bytes]:
        # Output goes to a pipe: grep stops early when it sees /dev/null.
        return subprocess.run(
            command, cwd=self.root, env=self.environment(), stdin=subprocess.DEVNULL, capture_output=True, check=check
        )

    def seconds(self, *command: str) -> float:
        resolved = (shutil.which(command[0]) or command[0], *command[1:])
        start = time.perf_counter()
        self.run(*resolved)
        return time.perf_counter() - start

    def cpu_seconds(self, *command: str, exits: int = 0) -> float:
        """User and system time of the command and of all that it waited for."""
        before = resource.getrusage(resource.RUSAGE_CHILDREN)
        ran = self.run(*command, check=False)
        after = resource.getrusage(resource.RUSAGE_CHILDREN)
        assert ran.returncode == exits, ran
        return after.ru_utime + after.ru_stime - before.ru_utime - before.ru_stime

    def megabytes(self, *command: str) -> float:
        """Peak resident memory, by GNU time: a child forked from Python would start at Python's size."""
        return int(self.run("time", "-f", "%M", *command, check=False).stderr.split()[-1]) * 1024 / 1e6

    def commit(self) -> None:
        for command in ("init -q", "add -A", "commit -q --allow-empty -m start"):
            self.run("git", *command.split())


@contextmanager
def scratch() -> Iterator[Project]:
    with tempfile.TemporaryDirectory(prefix="ctx-bench-") as folder:
        (Path(folder) / ".gitconfig").write_text("[user]\nname = Bench\nemail = bench@example.com\n")
        (Path(folder) / "project/.context").mkdir(parents=True)
        yield Project(Path(folder) / "project")


def medians(rounds: int, *timers: Callable[[], float]) -> list[float]:
    """The timers take turns, so that a busy moment hits them alike. The first round only warms up."""
    samples = [[timer() for timer in timers] for _ in range(rounds + 1)][1:]
    return [statistics.median(column) for column in zip(*samples)]


def idle_milliseconds(pid: int) -> int:
    """The CPU time that a process uses in the next ten seconds."""

    def ticks() -> int:
        return sum(map(int, Path(f"/proc/{pid}/stat").read_text().split()[13:15]))

    before = ticks()
    time.sleep(10)
    return (ticks() - before) * 10


def row(name: str, result: str, target: str = "", megabytes: float | None = None) -> None:
    memory = "" if megabytes is None else f"{megabytes:.0f} MB"
    print(f"| {name} | {result} | {target} | {memory} |", flush=True)


def ratio(ours: float, baseline: float) -> str:
    return f"{ours / baseline:.2f}x ({ours * 1000:.1f} / {baseline * 1000:.1f} ms)"


def tag(kind: str, text: str) -> str:
    return f'<context-update type="{kind}">{text}</context-update>\n'


def with_tasks(project: Project, tasks: int, agent: str, site: tuple[str, ...] = ("--in-place",)) -> tuple[str, ...]:
    """Commits a plan and an agent. Returns the command that runs them."""
    project.write(".context/TASKS.md", "".join(f"- [ ] t{n}\n" for n in range(tasks)))
    project.write("agent.sh", agent)
    project.commit()
    return (CTX, "run", "--no-require-proof", "--agent-cmd", "sh agent.sh", *site)
