"""Run the code of the first release in this process, where it can use the tests' servers and Spark session."""

import io
import subprocess
import sys
import tarfile
from contextlib import contextmanager
from pathlib import Path

import pytest

from tests.support.servers import require

COMMIT = "ec3df0c"


@pytest.fixture(scope="session")
def released(tmp_path_factory):
    """Within `with released():`, `import checkmill` gives that release."""
    command = ["git", "archive", COMMIT, "src"]
    archive = subprocess.run(command, cwd=Path(__file__).parents[2], capture_output=True, check=False)
    require(archive.returncode == 0, f"The commit {COMMIT}, which a shallow clone lacks,")
    folder, modules = tmp_path_factory.mktemp("released"), {}
    with tarfile.open(fileobj=io.BytesIO(archive.stdout)) as files:
        files.extractall(folder, filter="data")

    def swap(others):
        present = {name: sys.modules.pop(name) for name in list(sys.modules) if name.split(".")[0] == "checkmill"}
        sys.modules.update(others)
        return present

    @contextmanager
    def as_released():
        current = swap(modules)
        sys.path.insert(0, str(folder / "src"))
        try:
            yield
        finally:
            sys.path.remove(str(folder / "src"))
            modules.update(swap(current))

    return as_released
