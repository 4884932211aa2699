"""Tells ctx if a check in one of its worktrees runs Python code from another checkout.

Python loads this file as it starts, since its folder comes first in PYTHONPATH.
"""

import atexit
import glob
import importlib
import os
import sys

HERE = os.path.dirname(__file__)
REPORT = os.environ.get("CTX_PROBE_REPORT", os.devnull)
OWN, *OTHERS = os.environ.get("CTX_PROBE_FOLDERS", HERE).split(os.pathsep)


def is_in(path: str, *folders: str) -> bool:
    real = os.path.realpath(path)
    return any(real.startswith(os.path.realpath(folder) + os.sep) for folder in folders)


def imported() -> "list[str]":
    # Reading a lazy module's attribute in the usual way would load it.
    modules = [module for module in list(sys.modules.values()) if isinstance(module, type(sys))]
    files = [object.__getattribute__(module, "__dict__").get("__file__") for module in modules]
    sources = [file for file in files if isinstance(file, str) and "site-packages" not in file]
    return [file for file in sources if is_in(file, *OTHERS) and not is_in(file, OWN, HERE, sys.prefix)]


def shared_installs() -> "list[str]":
    """Editable installs of this worktree in an environment that other worktrees use too."""
    sites = [folder for folder in sys.path if folder.endswith("-packages") and not is_in(folder, OWN)]
    found = []
    for site in sites:
        for pattern in ("*.pth", "__editable__*.py"):
            for path in glob.glob(os.path.join(glob.escape(site), pattern)):
                with open(path, errors="replace") as file:
                    found += [path] if OWN in file.read() else []
    return found


def report() -> None:
    try:
        lines = ["import " + file for file in imported()[:3]]
        # Tools such as Poetry keep an environment for each folder, outside it. Only an activated one is shared.
        if sys.prefix in (sys.base_prefix, os.environ.get("CTX_PROBE_ENVIRONMENT")):
            lines += ["shared " + path for path in shared_installs()]
        if lines:
            with open(REPORT, "a", errors="replace") as file:
                file.write("\n".join(lines) + "\n")
    except OSError:
        pass


atexit.register(report)
importlib.import_module("ctx_results")

# The system's or the project's own file of this name is loaded as it would have been.
sys.path[:] = [folder for folder in sys.path if folder != HERE]
ours = sys.modules.pop("sitecustomize")
try:
    importlib.import_module("sitecustomize")
except ImportError:
    sys.modules["sitecustomize"] = ours
