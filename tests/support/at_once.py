"""Run the command in many processes at the same moment. They are forked after the imports, which would stagger them."""

import gc
import json
import os
import subprocess
import sys
from importlib import import_module

_OWN = (
    "job",
    "engines.duckdb.engine",
    "engines.duckdb.files.delimited",
    "storage.files.store",
    "storage.sql.migrations",
)
_HEAVY = (
    *(f"checkmill.{name}" for name in _OWN),
    "boto3",
    "pandas",
    "psycopg",
    "pyarrow.parquet",
    "sqlglot.dialects.duckdb",
)


def run_at_once(commands):
    """Their exit codes, and all that they wrote to standard error."""
    script = [sys.executable, "-P", __file__, json.dumps(commands)]
    process = subprocess.run(script, capture_output=True, text=True, timeout=300, check=True)
    return json.loads(process.stdout.splitlines()[-1]), process.stderr


def _fork_each(commands):
    from checkmill.cli.app import invoke

    for name in _HEAVY:
        import_module(name)
    gc.freeze()
    children = []
    for arguments in commands:
        if not (child := os.fork()):
            os._exit(invoke(arguments, was_stopped=lambda: False))
        children.append(child)
    print(json.dumps([os.waitstatus_to_exitcode(os.waitpid(child, 0)[1]) for child in children]))


if __name__ == "__main__":
    _fork_each(json.loads(sys.argv[1]))
