"""The page of `ctx ui`, in headless Chromium."""

from __future__ import annotations

import json
import shutil
import statistics
import subprocess
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path

from measure import (
    CTX,
    HONEST,
    REPOSITORY,
    Project,
    idle_milliseconds,
    row,
    scratch,
    with_tasks,
)

Script = Callable[[str], float]


@contextmanager
def served(project: Project) -> Iterator[tuple[int, str, Script]]:
    """The server's process id, the page's address, and a way to run Playwright code that returns a number."""
    environment = project.environment() | {"NODE_PATH": str(REPOSITORY / "target/tools/playwright/node_modules")}
    browser = ["node", str(REPOSITORY / "tests/agents/driver.cjs"), shutil.which("chromium") or "chromium"]
    ui = [CTX, "ui", "--port", "0", "--no-open"]
    with (
        subprocess.Popen(ui, cwd=project.root, env=environment, stdout=subprocess.PIPE, text=True) as server,
        subprocess.Popen(browser, env=environment, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True) as driver,
    ):

        def script(code: str) -> float:
            assert driver.stdin and driver.stdout
            print(code.replace("\n", " "), file=driver.stdin, flush=True)
            reply = json.loads(driver.stdout.readline())
            assert "error" not in reply, reply["error"][:2000]
            return float(reply.get("value", 0))

        try:
            assert server.stdout
            address = next(word for word in server.stdout.readline().split() if word.startswith("http"))
            yield server.pid, address, script
        finally:
            server.terminate()


def until_drawn(condition: str) -> str:
    """Code that waits until the condition holds in the page, and the frame that shows it has been drawn."""
    frame = "() => new Promise((drawn) => requestAnimationFrame(() => setTimeout(drawn)))"
    return f"await page.waitForFunction(() => {condition}); await page.evaluate({frame});"


def load(script: Script, address: str, condition: str) -> str:
    code = f"""await page.goto("about:blank"); const start = Date.now();
        await page.goto({json.dumps(address)}); {until_drawn(condition)} return Date.now() - start;"""
    times = [script(code) for _ in range(5)]
    return f"median {statistics.median(times):.0f} ms, first {times[0]:.0f} ms"


def many_tasks() -> None:
    with scratch() as project:
        project.run(*with_tasks(project, 1000, HONEST, ("--branch", "night", "--jobs", "4")), "--gate", "true")
        with served(project) as (server, address, script):
            for screen, sign in (("runs", ".board"), ("review", "#diff"), ("plan", "a[href*=task]")):
                result = load(script, f"{address}#{screen}", f"document.querySelector('main {sign}')")
                row(f"the page's {screen} screen, 1,000 finished tasks", result, "1 s")
            row("an idle page's server, 10 s", f"{idle_milliseconds(server)} ms of CPU", "none")


def long_diff() -> None:
    with scratch() as project:
        agent = f"seq 10000 | sed 's/.*/const value& = add(&, \"text\"); \\/\\/ a comment/' > long.js; {HONEST}"
        project.run(*with_tasks(project, 1, agent, ("--branch", "night")))
        with served(project) as (_, address, script):
            result = load(script, f"{address}#review", "document.querySelectorAll('.line').length >= 10000")
            row("the page's diff of 10,000 lines", result, "1 s")


def live_run() -> None:
    with scratch() as project:
        lines = "for n in $(seq 20); do sleep 0.5; echo line $n at $(date +%s%3N).; done"
        wait = 'until [ -e "$HOME/go" ]; do sleep 0.1; done'
        agent = f"{wait}; {lines}; yes some output | head -c 1000000000; echo; {HONEST}"
        command = with_tasks(project, 1, agent, ("--branch", "night"))
        with (
            served(project) as (server, address, script),
            subprocess.Popen(command, cwd=project.root, env=project.environment(), stdout=subprocess.DEVNULL) as run,
        ):
            script(f"await page.goto({json.dumps(address)}); await page.waitForSelector('.output')")
            time.sleep(1)
            project.write("../go", "")
            delays = []
            for n in range(1, 20):
                found = f"/line {n} at (\\d+)\\./.exec(document.querySelector('.output').textContent)"
                delays.append(script(f"{until_drawn(found)} return page.evaluate(() => Date.now() - {found}[1])"))
            result = f"median {statistics.median(delays):.0f} ms, worst {max(delays):.0f} ms"
            row("an agent's line, from printed to shown on the page", result, "250 ms")
            assert run.wait() == 0
            status = Path(f"/proc/{server}/status").read_text()
            peak = int(status.split("VmHWM:")[1].split()[0]) * 1024 / 1e6
            row("the page's server, while an agent prints 1 GB", "", "50 MB", peak)


def page() -> None:
    subprocess.run([REPOSITORY / "tests/agents/install.sh", "playwright"], check=True, stdout=subprocess.DEVNULL)
    many_tasks()
    long_diff()
    live_run()
