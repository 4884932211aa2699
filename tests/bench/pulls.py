"""The requests that it takes to follow 20 quiet pull requests, each with a ctx of its own."""

from __future__ import annotations

import json
import socket
import subprocess
import tempfile
import time
import urllib.request
from collections.abc import Callable
from contextlib import ExitStack
from pathlib import Path

from measure import CTX, HONEST, REPOSITORY, Project, row, scratch, with_tasks

TOOLS = REPOSITORY / "target/tools"
PULLS = 20
#: With the usual first interval of 30 s divided by this, an hour takes two minutes.
SPEED = 30
HOUR = 3600 / SPEED

Forge = tuple[dict[str, str], Callable[[], int]]


def post(url: str, body: object, token: str = "") -> dict[str, int]:
    headers = {"content-type": "application/json", "authorization": f"token {token}"}
    with urllib.request.urlopen(urllib.request.Request(url, json.dumps(body).encode(), headers)) as answer:
        return dict(json.load(answer))


def github(project: Project, stack: ExitStack) -> Forge:
    url, hub = "http://github.localhost/owner/project.git", str(project.root.parent / "hub.git")
    project.run("git", "init", "--bare", hub)
    project.run("git", "config", f"url.{hub}.insteadOf", url)
    project.run("git", "remote", "add", "origin", url)
    environment = project.environment() | {"NODE_PATH": str(TOOLS / "github/node_modules")}
    command = ["node", str(REPOSITORY / "tests/agents/github.cjs"), hub]
    mock = stack.enter_context(subprocess.Popen(command, env=environment, stdout=subprocess.PIPE))
    stack.callback(mock.terminate)
    assert mock.stdout
    proxy = f"http://127.0.0.1:{int(mock.stdout.readline())}"
    path = f"{TOOLS}/forges/bin:{environment['PATH']}"
    variables = {"GH_TOKEN": "token-of-the-owner", "HTTP_PROXY": proxy, "PATH": path}
    return variables, lambda: post(f"{proxy}/control/state", {})["requests"]


def gitea(project: Project, stack: ExitStack) -> Forge:
    folder = Path(stack.enter_context(tempfile.TemporaryDirectory()))
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    log = project.root.parent / "gitea.log"
    command = [str(REPOSITORY / "tests/agents/gitea.sh"), str(folder), str(port)]
    server = stack.enter_context(subprocess.Popen(command, stdout=stack.enter_context(log.open("w"))))
    stack.callback(server.terminate)
    while "Starting new Web server" not in log.read_text():
        assert server.poll() is None
        time.sleep(0.5)
    token = (folder / "owner.token").read_text().strip()
    post(f"http://127.0.0.1:{port}/api/v1/user/repos", {"name": "project"}, token)
    project.run("git", "remote", "add", "origin", f"http://owner:{token}@127.0.0.1:{port}/owner/project.git")
    return {"GITEA_TOKEN": token}, lambda: log.read_text().count(" /api/v1/")


def follow(name: str, start: Callable[[Project, ExitStack], Forge]) -> None:
    with scratch() as project, ExitStack() as stack:
        run = with_tasks(project, PULLS, HONEST, ())
        project.run("git", "branch", "-M", "main")
        variables, requests = start(project, stack)
        project.run("git", "push", "origin", "main")
        # Gitea takes a repository for empty until it has worked the first push off.
        time.sleep(10)
        environment = project.environment() | variables

        def ctx(*command: str) -> subprocess.Popen[bytes]:
            return subprocess.Popen(command, cwd=project.root, env=environment, stdout=subprocess.DEVNULL)

        for n, task in enumerate(json.loads(project.run(CTX, "task", "list", "--json").stdout)):
            assert ctx(*run, "--pr", "--branch", f"b{n}", "--task", task["id"]).wait() == 0
        counts = [requests()]
        followers = [ctx(CTX, "pr", f"b{n}", "--follow", "--poll", f"{30 / SPEED}s") for n in range(PULLS)]
        for follower in followers:
            stack.callback(stack.enter_context(follower).terminate)
        for _ in range(2):
            time.sleep(HOUR)
            counts.append(requests())
        assert all(follower.poll() is None for follower in followers)
        result = f"{counts[1] - counts[0]} in the first hour, {counts[2] - counts[1]} in the second"
        row(f"requests to follow {PULLS} quiet pull requests on {name}", result, "600 an hour")


def pulls() -> None:
    subprocess.run([REPOSITORY / "tests/agents/install.sh", "forges"], check=True, stdout=subprocess.DEVNULL)
    follow("GitHub's stand-in", github)
    follow("Gitea", gitea)
