"""Install Checkmill as a user would, from a wheel and from a git URL, and run its starter project."""

import os
import subprocess
import sys
import tempfile
from pathlib import Path

CHECKOUT = Path(__file__).resolve().parent.parent


def run(*command, **options):
    return subprocess.run(command, check=True, stdout=subprocess.PIPE, text=True, **options).stdout


def check(requirement, folder):
    environment = folder / "env"
    run(sys.executable, "-m", "venv", environment)
    run(environment / "bin/pip", "install", "--quiet", "--no-compile", requirement)
    options = {"cwd": folder, "env": os.environ | {"PATH": f"{environment / 'bin'}{os.pathsep}{os.environ['PATH']}"}}
    printed = run("checkmill", "init", "starter", **options).splitlines()[-1]
    report = run("sh", "-c", printed, **options)
    if "Results are saved" not in report or not (folder / "starter/results.db").exists():
        sys.exit(f"The starter project did not run:\n{report}")
    print(f"Installed from {requirement} and ran: {printed.strip()}")


with tempfile.TemporaryDirectory() as scratch:
    root = Path(scratch)
    run(sys.executable, "-m", "venv", root / "builder")
    run(root / "builder/bin/pip", "install", "--quiet", "build")
    run(root / "builder/bin/python", "-m", "build", "--outdir", root, CHECKOUT, stderr=subprocess.STDOUT)
    (wheel,) = root.glob("*.whl")
    check(wheel, root / "from-wheel")
    check(f"git+{CHECKOUT.as_uri()}", root / "from-git")
