from dataclasses import dataclass

import pyarrow as pa
import pytest

import checkmill


@dataclass
class Outcome:
    records: list
    errors: list

    @property
    def value(self):
        """With NaN as text, so that it compares equal."""
        result = self.records[0].result
        return "NaN" if result != result else result

    @property
    def summary(self):
        """The result and the number of rows in error."""
        return self.value, self.records[0].error_count

    @property
    def rows(self):
        return [dict(error.row_data) for error in self.errors]


@pytest.fixture
def run_on(engine_settings):
    """Run a job over Arrow tables, once on each engine."""

    def run(job, tables, settings=None):
        job, settings = {"jobId": "test", **job}, engine_settings | (settings or {})
        return checkmill.run(job, settings, reference_date="2026-01-31T12:00:00", sources=tables)

    return run


@pytest.fixture
def measure(run_on):
    """One metric over literal columns, which are named a, b and so on."""

    def run(name, *cells, reversed=None, filter=None, columns=None, source=None, settings=None, **params):
        table = pa.table(dict(zip("abcdef", cells, strict=False)))
        columns = table.column_names if columns is None else columns
        metric = {
            "id": "m",
            "source": "t",
            "columns": columns,
            "params": params,
            "reversed": reversed,
            "filter": filter,
        }
        job = {
            "sources": {"file": [{"id": "t", "kind": "parquet", "path": "replaced", **(source or {})}]},
            "metrics": {"regular": {name: [metric]}},
        }
        result = run_on(job, {"t": table}, settings)
        assert result.problems == ()
        return Outcome(list(result.metric_records), list(result.errors))

    return run
