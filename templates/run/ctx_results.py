"""Writes down the result of each test that pytest or unittest runs, for ctx."""

import importlib.util
import os
import sys

# Not from typing, which is slow to import, and this file is loaded by every Python that a check starts.
TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable
    from typing import Any


class Log:
    """Of the first runner in this process. Those that its tests start are no part of the result."""

    runner: object = None
    descriptor = -1

    def begin(self, runner: object) -> bool:
        folder = os.environ.pop("CTX_RESULTS", None)
        if folder:
            import json

            # Tests replace these with mocks.
            self.dumps, self.write = json.dumps, os.write
            self.runner = runner
            path = os.path.join(folder, f"python-{os.getpid()}.jsonl")
            self.descriptor = os.open(path, os.O_WRONLY | os.O_CREAT | os.O_APPEND, 0o600)
        return bool(folder)

    def add(self, suite: str, name: str, status: str, message: str = "") -> None:
        line = self.dumps({"suite": suite, "name": name, "status": status, "message": message[-1200:]})
        self.write(self.descriptor, line.encode() + b"\n")


LOG = Log()


class PytestPlugin:
    def pytest_collectreport(self, report: "Any") -> None:
        if report.failed:
            LOG.add("", report.nodeid, "unloadable", str(report.longrepr))

    def pytest_runtest_logreport(self, report: "Any") -> None:
        is_subtest = hasattr(report, "context")
        if report.passed and (report.when != "call" or is_subtest):
            return
        path, bracket, case = report.nodeid.partition("[")
        suite, _, name = path.rpartition("::")
        status = "skipped" if report.skipped or hasattr(report, "wasxfail") else report.outcome
        if status in ("passed", "failed", "skipped"):
            crash = getattr(report.longrepr, "reprcrash", None)
            message = crash.message if crash else str(report.longrepr or "")
            LOG.add(suite, name + bracket + case + (" (a subtest)" if is_subtest else ""), status, message)


def after(owner: "Any", name: str, action: "Callable[..., object]") -> None:
    original = getattr(owner, name)

    def both(*arguments: object, **options: object) -> object:
        result = original(*arguments, **options)
        action(*arguments)
        return result

    setattr(owner, name, both)


def watch_pytest(module: "Any") -> None:
    after(module.PytestPluginManager, "__init__", lambda manager: LOG.begin(manager) and manager.register(PytestPlugin()))


def watch_unittest(module: "Any") -> None:
    def note(status: str) -> "Callable[..., None]":
        def add(result: object, test: "Any", *details: "Any") -> None:
            if result is not LOG.runner or (status == "subtest" and details[1] is None):
                return
            suite, _, name = getattr(test, "test_case", test).id().rpartition(".")
            # A skipped subtest is not its test, which may yet pass.
            name += " (a subtest)" if hasattr(test, "test_case") else ""
            error = details[-1] if details and isinstance(details[-1], tuple) else None
            kind = "unloadable" if suite.startswith("unittest.loader.") else status.replace("subtest", "failed")
            LOG.add(suite, name, kind, f"{error[0].__name__}: {error[1]}" if error else "")

        return add

    after(module.TestResult, "startTestRun", LOG.begin)
    after(module.TestResult, "addSuccess", note("passed"))
    after(module.TestResult, "addSubTest", note("subtest"))
    for name in ("addFailure", "addError", "addUnexpectedSuccess"):
        after(module.TestResult, name, note("failed"))
    for name in ("addSkip", "addExpectedFailure"):
        after(module.TestResult, name, note("skipped"))


class Watcher:
    """Waits for a runner to be imported."""

    def __init__(self) -> None:
        self.waiting = {"_pytest.config": watch_pytest, "unittest.result": watch_unittest}

    def find_spec(self, name: str, path: object = None, target: object = None) -> "Any":
        watch = self.waiting.pop(name, None)
        spec = importlib.util.find_spec(name) if watch else None
        if watch and spec and spec.loader:
            after(spec.loader, "exec_module", lambda module: module.__name__ == name and watch(module))
        return spec


if "CTX_RESULTS" in os.environ:
    sys.meta_path.insert(0, Watcher())
