import signal
import stat
import subprocess
import sys
import tempfile
from contextlib import closing

from checkmill import spark
from checkmill.scratch import ScratchFolder, remove_abandoned
from checkmill.settings import Settings
from tests.support.in_process import call  # noqa: F401

HOLDER = """
import sys
from checkmill.scratch import ScratchFolder
folder = ScratchFolder(sys.argv[1])
(folder.path / "copy.parquet").write_text("private")
print(folder.path, flush=True)
input()
"""


def test_a_run_removes_the_folder_of_a_killed_run_but_not_of_a_live_one(project, call):  # noqa: F811
    project.edit("app.conf", "storage {", "engine.tempDirectory: temp\nstorage {")
    command = [sys.executable, "-c", HOLDER, "temp"]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True) as holder:
        copy = project.path / holder.stdout.readline().strip() / "copy.parquet"
        call("run", "-a", "app.conf", "-j", "job.conf", "-m")
        assert copy.read_text() == "private"
        holder.send_signal(signal.SIGKILL)
    call("run", "-a", "app.conf", "-j", "job.conf")
    assert list((project.path / "temp").iterdir()) == []


def test_two_runs_of_one_process_leave_each_other_alone(tmp_path):
    with closing(ScratchFolder(str(tmp_path))) as first, closing(ScratchFolder(str(tmp_path))):
        assert first.path.is_dir()
        assert [stat.S_IMODE(each.stat().st_mode) for each in tmp_path.iterdir()] == [0o700, 0o700]
    assert list(tmp_path.iterdir()) == []


def test_a_folder_without_a_lock_or_of_another_name_stays(tmp_path):
    files = [tmp_path / "checkmill-run-20260131/data/orders.csv", tmp_path / "checkmill-run-notes/checkmill.lock"]
    for file in files:
        file.parent.mkdir(parents=True)
        file.touch()
    remove_abandoned(str(tmp_path))
    assert all(file.exists() for file in files)


def test_a_link_is_not_followed(tmp_path):
    folder = tmp_path / "elsewhere"
    (folder / "data").mkdir(parents=True)
    (folder / "checkmill.lock").touch()
    (tmp_path / "checkmill-run-abcdefgh").symlink_to(folder)
    remove_abandoned(str(tmp_path))
    assert sorted(each.name for each in folder.iterdir()) == ["checkmill.lock", "data"]


def test_the_local_folder_of_spark_is_private(tmp_path, monkeypatch):
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path))
    local = spark._own_jvm_options(Settings())["spark.local.dir"]
    (root,) = tmp_path.iterdir()
    assert (local, stat.S_IMODE(root.stat().st_mode)) == (str(root / "data"), 0o700)
