#!/usr/bin/env python3
"""A bad night: an honest agent, among dropped connections, a flaky gate and locks that other programs hold.

Usage: tests/bench/night.py [CTX_BINARY]     (default: target/release/ctx)
"""

from __future__ import annotations

import random
import shlex
import sys
from concurrent.futures import ThreadPoolExecutor
from functools import partial

from measure import CTX, row, scratch

TASKS, SEEDS = 40, 50

# It speaks as Claude Code does. `happens KIND` counts the calls of that kind, and looks the call up in its list.
AGENT = """
. ../happens.sh
echo '{"type":"assistant","message":{"id":"m","content":[{"type":"tool_use","name":"Bash","input":{}}]}}'
if happens drop; then
  echo >> ../dropped
  echo '{"type":"result","subtype":"success","is_error":true,"result":"API Error: Unable to connect to API (ECONNRESET)"}'
  exit 1
fi
echo right > "$CTX_TASK.txt"
if happens lock; then sh ../hold.sh; fi
echo '{"type":"result","subtype":"success","is_error":false,"result":"SYSTEM_CONVERGED"}'
"""
HAPPENS = 'happens() { echo >> "../$1.calls"; grep -qx "$(($(wc -l < "../$1.calls")))" "../$1.list"; }\n'
# The holder is outside the run, which would end a process that the agent left behind.
HOLDER = "while [ ! -e ../over ]; do if [ -e ../held ]; then sleep 12; rm -f .git/index.lock ../held; fi; sleep 0.2; done"


def night(binary: str, seed: int) -> tuple[bool, int, int]:
    """Whether all the work was done, the agent's calls, and how many of those were dropped."""
    dice = random.Random(seed)
    with scratch() as project:
        for kind, chance in (("drop", 0.1), ("flake", 0.03), ("lock", 0.03)):
            project.write(f"../{kind}.list", "".join(f"{call}\n" for call in range(1, 1000) if dice.random() < chance))
        files = {"agent.sh": AGENT, "happens.sh": HAPPENS, "hold.sh": "touch .git/index.lock ../held", "dropped": ""}
        for name, text in files.items():
            project.write(f"../{name}", text)
        project.write(".context/TASKS.md", "".join(f"- [ ] t{n}\n" for n in range(TASKS)))
        project.write(".context/config.toml", "require_proof = false\n")
        project.commit()
        run = shlex.join([binary, "run", "--in-place", "--agent-cmd", "sh ../agent.sh",
                          "--gate", ". ../happens.sh; ! happens flake"])
        ran = project.run("sh", "-c", f"({HOLDER}) & {run}; code=$?; touch ../over; wait; exit $code", check=False)
        is_done = ran.returncode == 0 and project.run("git", "ls-tree", "HEAD").stdout.count(b".txt") == TASKS
        calls, drops = (len((project.root.parent / name).read_text()) for name in ("drop.calls", "dropped"))
        return is_done, calls, drops


def bad_nights(binary: str = CTX) -> None:
    with ThreadPoolExecutor(6) as pool:
        nights = list(pool.map(partial(night, binary), range(SEEDS)))
    finished = [(calls, drops) for is_done, calls, drops in nights if is_done]
    result = f"{len(finished)} of {SEEDS} finish"
    if finished:
        extra = sum(calls for calls, _ in finished) / sum(TASKS + drops for _, drops in finished) - 1
        result += f", with {extra:.1%} more agent calls than tasks and drops"
    row(f"a bad night of {TASKS} tasks", result, "49, 2%")


if __name__ == "__main__":
    bad_nights(*sys.argv[1:])
