"""Install Checkmill as a user would, and run its starter projects: the rules, and the job file.

The wheel gets the lowest versions of its dependencies that pyproject.toml allows, and the git URL the highest.
"""

import os
import subprocess
import sys
import tempfile
from pathlib import Path

CHECKOUT = Path(__file__).resolve().parent.parent
UV = (sys.executable, "-m", "uv", "--quiet")
STARTERS = {("--rules", "rules"): "rules/.checkmill/results.db", ("job",): "job/results.db"}


def run(*command, **options):
    return subprocess.run(command, check=True, stdout=subprocess.PIPE, text=True, **options).stdout


def check(requirement, folder, resolution):
    environment = folder / "env"
    run(sys.executable, "-m", "venv", "--without-pip", environment)
    python = ("--python", environment / "bin/python")
    # uv links the dependencies from its cache, in a fraction of the time that pip takes to unpack them.
    run(*UV, "pip", "install", *python, "--resolution", resolution, "--requirements", CHECKOUT / "pyproject.toml")
    run(sys.executable, "-m", "pip", *python, "install", "--quiet", "--no-compile", "--no-deps", requirement)
    run(*UV, "pip", "check", *python)
    options = {"cwd": folder, "env": os.environ | {"PATH": f"{environment / 'bin'}{os.pathsep}{os.environ['PATH']}"}}
    for arguments, storage in STARTERS.items():
        printed = run("checkmill", "init", *arguments, **options).splitlines()[-1]
        report = run("sh", "-c", printed, **options)
        if "Results are saved" not in report or not (folder / storage).exists():
            sys.exit(f"The starter project did not run:\n{report}")
        print(f"Installed from {requirement}, with the {resolution} versions, and ran: {printed.strip()}")


with tempfile.TemporaryDirectory() as scratch:
    root = Path(scratch)
    run(*UV, "build", "--python", sys.executable, "--out-dir", root, CHECKOUT)
    (wheel,) = root.glob("*.whl")
    check(wheel, root / "from-wheel", "lowest-direct")
    check(f"git+{CHECKOUT.as_uri()}", root / "from-git", "highest")
