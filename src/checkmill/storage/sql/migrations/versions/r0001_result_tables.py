"""The seven result tables, and the record of which runs are complete."""

from typing import Any

import sqlalchemy as sa
from alembic import op

from checkmill.storage.sql.types import Double, Id, Timestamp

revision = "0001"
down_revision = None

_TYPES: dict[str, Any] = {
    **dict.fromkeys(("job_id", "metric_id", "metric_name", "check_id", "check_name"), Id),
    **dict.fromkeys(("status", "error_hash", "base_metric"), Id),
    **dict.fromkeys(("reference_date", "execution_date"), Timestamp),
    **dict.fromkeys(("result", "compared_threshold", "lower_bound", "upper_bound"), Double),
    **dict.fromkeys(("is_critical", "is_complete"), sa.Boolean),
}
_METRIC = "metric_id metric_name description? metadata? source_id"
_CHECK = "check_id check_name description? metadata? source_id"
_RESULT = "result? additional_result?"
_VERDICT = "status message? is_critical"


def upgrade() -> None:
    _create("results_metric_regular", f"{_METRIC} column_names? params? {_RESULT}", "metric_id metric_name")
    _create("results_metric_composed", f"{_METRIC} formula {_RESULT}", "metric_id")
    _create("results_metric_trend", f"{_METRIC} params? {_RESULT}", "metric_id")
    errors = "metric_id source_id? source_key_fields? metric_columns? status message row_data error_hash"
    _create("results_metric_error", errors, "error_hash")
    _create("results_check_load", f"{_CHECK} expected {_VERDICT}", "check_id", source_id=Id)
    compared = "base_metric compared_metric? compared_threshold? lower_bound? upper_bound?"
    _create("results_check", f"{_CHECK} {compared} {_VERDICT}", "check_id")
    _create("job_state", "config version_info", "")
    _create("checkmill_runs", "is_complete", "")


def _create(table: str, columns: str, key: str, **types: Any) -> None:
    """`?` marks a nullable column."""
    names = {name.rstrip("?"): name.endswith("?") for name in f"job_id reference_date execution_date {columns}".split()}
    op.create_table(
        table,
        *(
            sa.Column(name, (_TYPES | types).get(name, sa.Text), nullable=nullable, quote=True)
            for name, nullable in names.items()
        ),
        sa.PrimaryKeyConstraint("job_id", "reference_date", *key.split()),
        quote=True,
    )
