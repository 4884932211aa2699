"""Several machines on one branch: four real clones, and a model of a hundred."""

from __future__ import annotations

import heapq
import random
import socket
import subprocess
import time
from contextlib import ExitStack
from dataclasses import dataclass, field

from measure import CTX, row, scratch


def four_clones(tasks: int = 64, machines: int = 4, workers: int = 2, agent: int = 5) -> None:
    with scratch() as project, ExitStack() as stack:
        project.write(".context/TASKS.md", "".join(f"- [ ] t{n}\n" for n in range(tasks)))
        project.write("agent.sh", f'sleep {agent}; echo right > "$CTX_TASK.txt"; echo SYSTEM_CONVERGED')
        project.commit()
        project.run("git", "clone", "--bare", ".", "../hub.git")
        with socket.create_server(("127.0.0.1", 0)) as free:
            port = free.getsockname()[1]
        program = project.run("git", "--exec-path").stdout.decode().strip() + "/git-daemon"
        flags = f"--listen=127.0.0.1 --port={port} --export-all --enable=receive-pack --max-connections=0 --base-path=."
        daemon = stack.enter_context(subprocess.Popen([program, *flags.split()], cwd=project.root.parent, env=project.environment(), stderr=subprocess.DEVNULL))
        stack.callback(daemon.terminate)
        time.sleep(0.5)
        clones = [project.root.parent / f"clone{n}" for n in range(machines)]
        for clone in clones:
            project.run("git", "clone", f"git://127.0.0.1:{port}/hub.git", str(clone))
        command = [CTX, "run", "--no-require-proof", "--agent-cmd", "sh agent.sh", "--gate", "true", "--jobs", str(workers), "--remote", "origin"]
        start = time.perf_counter()
        runs = [subprocess.Popen(command, cwd=clone, env=project.environment(), stdout=subprocess.DEVNULL) for clone in clones]
        assert [run.wait() for run in runs] == [0] * machines
        seconds, ideal = time.perf_counter() - start, tasks / machines / workers * agent
        assert project.run("git", "-C", "../hub.git", "log", "ctx-run").stdout.count(b"Ctx-Task:") == tasks
        name = f"{tasks} tasks of {agent} s, {machines} clones of {workers} workers / the ideal"
        row(name, f"{seconds / ideal:.2f}x ({seconds:.1f} / {ideal:.0f} s)", "1.5x")


@dataclass
class Machine:
    #: When each of its candidates was handed in.
    waiting: list[float] = field(default_factory=list)
    #: The tip that its queue is verifying on, and how many candidates.
    batch: tuple[int, int] | None = None


def model(machines: int, workers: int, task: float, gate: float) -> tuple[float, float, float, float]:
    """Tasks and landings an hour, the mean wait in the queue in seconds, and the queue's gate runs for each task.

    It keeps the runner's rules: a queue verifies all that waits on its machine, the push stands only if the tip is
    still the same, and a lone worker waits for its queue. A fetch and a push take two seconds together.
    """
    dice, fleet, hours = random.Random(1), [Machine() for _ in range(machines)], 48
    events: list[tuple[float, int, bool]] = []
    tip, gates, waits = 0, 0, []

    def begin_task(now: float, number: int) -> None:
        heapq.heappush(events, (now + task * dice.uniform(0.5, 1.5) + gate, number, False))

    for number in range(machines * workers):
        begin_task(0, number % machines)
    while events[0][0] < hours * 3600:
        now, number, is_push = heapq.heappop(events)
        machine = fleet[number]
        if not is_push:
            machine.waiting.append(now)
        elif machine.batch:
            (on, size), machine.batch = machine.batch, None
            if on != tip:
                is_push = False
            else:
                tip += 1
                waits += [now - since for since in machine.waiting[:size]]
                del machine.waiting[:size]
        if (is_push and workers == 1) or (workers > 1 and machine.waiting and machine.waiting[-1] == now):
            begin_task(now, number)
        if machine.waiting and not machine.batch:
            gates, machine.batch = gates + 1, (tip, len(machine.waiting))
            heapq.heappush(events, (now + gate * dice.uniform(0.9, 1.1) + 2, number, True))
    return len(waits) / hours, tip / hours, sum(waits) / len(waits), gates / len(waits)


def fleet() -> None:
    four_clones()
    for machines, workers, gate in ((10, 1, 10), (30, 1, 10), (100, 1, 10), (10, 1, 60), (100, 1, 60), (100, 4, 60)):
        tasks, landings, wait, gates = model(machines, workers, 600, gate)
        ideal = machines * workers * 3600 / (600 + gate)
        result = f"{tasks:.0f} tasks an hour ({tasks / ideal:.0%} of the ideal) in {landings:.0f} landings"
        row(f"a model: {machines} machines of {workers}, a gate of {gate} s", f"{result}; each waits {wait:.0f} s, for {gates:.1f} gate runs")
