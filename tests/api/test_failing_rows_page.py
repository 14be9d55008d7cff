from pathlib import Path

from pyarrow import parquet

from tests.support.in_process import call  # noqa: F401
from tests.test_docs import examples

PAGE = "docs/failing-rows.md"


def test_the_files(project, call):  # noqa: F811
    given, rejects = examples(PAGE, "csv")
    project.write("orders.csv", given)
    project.write("orders.yml", *examples(PAGE, "yaml"))
    command, _, shown = examples(PAGE, "console")[0].partition("\n")
    process = call(*command.split()[2:])
    assert (process.returncode, shown.removeprefix("...\n").removesuffix("...\n") in process.stdout) == (1, True)
    assert Path("out/rejects.csv").read_text() == rejects
    assert parquet.read_table("out/accepted.parquet")["email"].to_pylist() == ["ann@example.org", "eve@example.org"]


def test_a_backfill_writes_the_files_of_each_date(project, call):  # noqa: F811
    project.write("orders.csv", "id,day\n1,2026-01-01\n,2026-01-02\n")
    table = "path: orders.csv, slice: day, key: [id], rejects: 'rejects/${referenceDate}.csv'"
    project.write("orders.yml", f"tables: {{orders: {{{table}}}}}")
    call("backfill", "orders.yml", "-a", "app.conf", "-m", "--from", "2026-01-01", "--to", "2026-01-02")
    written = {each.stem: each.read_text().splitlines()[1:] for each in Path("rejects").iterdir()}
    assert written == {"2026-01-01": [], "2026-01-02": [",2026-01-02,orders.key"]}


def test_the_frame(capsys):
    exec(*examples(PAGE, "python"), {})
    assert [capsys.readouterr().out] == examples(PAGE, "text")


def test_the_frame_of_the_guide(project):
    Path("orders").mkdir()
    project.write("orders/2026-01-20.csv", "order_id\n1\n2\n")
    exec(*examples("docs/guide.md", "python"), names := {})
    assert (names["result"].ok, [*names["repeated"].columns], len(names["repeated"])) == (True, ["order_id"], 0)
