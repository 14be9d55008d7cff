"""A write that fails leaves no folder that a reader could take for a run's output."""

import errno
from itertools import count

import pytest

from tests.support.hdfs import HdfsStandIn

FULL = "No space left on device"


@pytest.fixture(params=["local", "hdfs"])
def system(request, monkeypatch):
    monkeypatch.setattr("checkmill.filesystems.hdfs.connect", HdfsStandIn)
    return request.param


@pytest.fixture(params=["target", "virtual source"])
def write(request, job, project, system, monkeypatch):
    """Runs a job that writes two parts to `out`, with room for so many, and gives what went wrong."""
    save = {"kind": "json", "path": f"{'hdfs://stand-in' * (system == 'hdfs')}{project.path}/out"}
    job.settings["enablers"]["outputRepartition"] = 2
    job.settings["dateTimeOptions"]["executionDateFormat"] = "yyyy"
    del job.settings["storage"]
    if request.param == "target":
        job.target("results", "file", resultTypes=["checks", "regularMetrics"], save=save)
    else:
        job.config["virtualSources"] = [
            {"id": "v", "kind": "select", "parentSources": ["t"], "expr": ["*"], "save": save}
        ]

    def write(room):
        parts = count()

        def copy_into(file, data):
            file.write(b"part")
            if next(parts) >= room:
                raise OSError(errno.ENOSPC, FULL)

        monkeypatch.setattr(f"checkmill.filesystems.{system}.copy_into", copy_into)
        result = job.run()
        return "".join([*result.problems, *(each.error or "" for each in result.deliveries)])

    return write


@pytest.mark.parametrize("room", [0, 1])
def test_a_full_disk_leaves_no_run_folder(write, project, room):
    assert FULL in write(room)
    assert list((project.path / "out").iterdir()) == []


def test_a_rerun_that_fails_leaves_the_earlier_output_whole_or_not_at_all(write, project):
    assert write(2) == ""
    (folder,) = (project.path / "out").iterdir()
    (folder / "notes.txt").write_text("mine")
    assert FULL in write(0)
    assert sorted(each.name for each in folder.iterdir()) == ["notes.txt", "part-00000.json", "part-00001.json"]
    assert FULL in write(1)
    assert [each.name for each in folder.iterdir()] == ["notes.txt"]
