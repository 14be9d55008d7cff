"""Show that 20 small rules files in one command take at most 3 times as long as one, with their results saved."""

import os
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

FILES, ROWS, REPEATS, MOST_TIMES = 20, 1000, 7, 3
COMMAND = Path(sys.executable).with_name("checkmill")
RULES = """\
tables:
  {name}:
    path: ../data/{name}.csv
    key: [id]
    rules:
      - {{notNull: email_{number}, warn: 1%, fail: 20%}}
      - oneOf: {{status: [new, paid, shipped]}}
      - between: {{amount_{number}: [0, {most}]}}
      - {{value: rows, atLeast: 1}}
      - columns: unchanged
"""


def write_project(folder):
    """No two files have the same table, columns or limits. Each has a warning, whose rows are fetched."""
    for part in ("checks", "data"):
        (folder / part).mkdir()
    for number in range(FILES):
        name, lines = f"orders_{number:02}", [f"id,email_{number},status,amount_{number}"]
        for row in range(ROWS):
            email = f"buyer{row}@example.com" if (row + number) % 50 else ""
            lines.append(f"{row},{email},{('new', 'paid', 'shipped')[row % 3]},{(row + number) % 997}.50")
        (folder / "data" / f"{name}.csv").write_text("\n".join(lines) + "\n")
        (folder / "checks" / f"{name}.yml").write_text(RULES.format(name=name, number=number, most=1000 + number))


def seconds(folder, path, says):
    # Compiling the sources at each start, which an installation does not do, would flatter the ratio.
    env = os.environ | {"PYTHONDONTWRITEBYTECODE": "", "PYTHONPYCACHEPREFIX": str(folder / "compiled")}
    started = time.perf_counter()
    done = subprocess.run([COMMAND, "run", path], cwd=folder, env=env, capture_output=True, text=True, check=True)
    taken = time.perf_counter() - started
    assert says in done.stdout and "Results are saved" in done.stdout, done.stdout
    return taken


def main():
    with tempfile.TemporaryDirectory() as root:
        folder = Path(root)
        write_project(folder)
        seconds(folder, "checks", f"{FILES} jobs")  # creates the storage, and compiles
        # In turns, so that both feel the same load on the machine.
        pairs = [
            (seconds(folder, "checks/orders_00.yml", "6 checks"), seconds(folder, "checks", f"{6 * FILES} checks"))
            for _ in range(REPEATS)
        ]
    one, many = map(statistics.median, zip(*pairs, strict=True))
    print(f"One rules file: {one:.2f} s. {FILES} in one command: {many:.2f} s, which is {many / one:.2f} times.")
    sys.exit(many > MOST_TIMES * one)


if __name__ == "__main__":
    main()
