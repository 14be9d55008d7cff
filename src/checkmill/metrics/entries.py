"""Metrics as a job file describes them."""

from typing import Annotated, Any

from pydantic import AfterValidator, Field, ValidationInfo, field_validator

from checkmill.entries.sources import ConditionField
from checkmill.metrics.definition import DEFINITIONS, Definition
from checkmill.model import Entry, SourceRef, Text, parsed_by, scope_of
from checkmill.syntax.formulas import Formula, parse_formula
from checkmill.wording import counted

MOST_GROUPS = 100_000


class RegularMetric(Entry):
    source: SourceRef
    columns: tuple[Text, ...] = Field((), validate_default=True)
    params: Definition = Field({}, validate_default=True)
    reversed: bool | None = None
    filter: ConditionField | None = None
    allow_empty: bool | None = None
    skip_unreadable: bool = False
    group_by: tuple[Text, ...] = ()
    max_groups: int = Field(1000, ge=1, le=MOST_GROUPS)

    @field_validator("columns")
    @classmethod
    def _right_number(cls, columns: tuple[str, ...], info: ValidationInfo) -> tuple[str, ...]:
        definition = _definition(info)
        fewest, most = definition.fewest_columns, definition.most_columns
        if len(columns) < fewest or (most is not None and len(columns) > most):
            wanted = "no columns" if most == 0 else f"{'exactly' if most else 'at least'} {counted(fewest, 'column')}"
            raise ValueError(f"{definition.name} takes {wanted}, not {len(columns)}")
        return columns

    @field_validator("params", mode="plain")
    @classmethod
    def _of_this_metric(cls, params: Any, info: ValidationInfo) -> Definition:
        definition = _definition(info).model_validate(params, context=info.context)
        if "columns" in info.data:
            definition.require_columns(info.data["columns"])
        return definition

    @field_validator("reversed")
    @classmethod
    def _has_a_condition(cls, value: bool, info: ValidationInfo) -> bool:
        if _definition(info).reversed_by_default is None:
            raise ValueError(f"{_definition(info).name} has no condition to reverse")
        return value

    @field_validator("group_by")
    @classmethod
    def _can_be_grouped(cls, columns: tuple[str, ...], info: ValidationInfo) -> tuple[str, ...]:
        if columns and _definition(info).name == "topN":
            raise ValueError("topN cannot be grouped; a rowCount grouped by its column gives every value's count")
        if repeated := [name for place, name in enumerate(columns) if name in columns[:place]]:
            raise ValueError(f"it names '{repeated[0]}' twice")
        return columns

    @field_validator("max_groups")
    @classmethod
    def _has_groups(cls, most: int, info: ValidationInfo) -> int:
        if info.data.get("group_by") == ():
            raise ValueError("it takes effect only with groupBy")
        return most

    @property
    def sources(self) -> tuple[str, ...]:
        """The ids of all that it reads, its own first."""
        return (self.source, *self.params.other_sources)

    @property
    def is_reversed(self) -> bool:
        return bool(self.params.reversed_by_default if self.reversed is None else self.reversed)


def _definition(info: ValidationInfo) -> type[Definition]:
    return DEFINITIONS[scope_of(info).kind]


def single_valued(metric_ids: tuple[str, ...], info: ValidationInfo) -> None:
    """Require metrics that exist and give one number each."""
    faults = []
    for metric_id in metric_ids:
        try:
            if scope_of(info).require("metric", metric_id) == "topN":
                faults.append(f"'{metric_id}' is a topN metric, which gives a result for each rank and not one number")
        except ValueError as error:
            faults.append(str(error))
    if faults:
        raise ValueError("; ".join(faults))


def _names_metrics(formula: Formula, info: ValidationInfo) -> Formula:
    single_valued(formula.metrics, info)
    return formula


NumberFormula = Annotated[
    Formula, parsed_by(lambda text: parse_formula(text, condition=False)), AfterValidator(_names_metrics)
]
ConditionFormula = Annotated[
    Formula, parsed_by(lambda text: parse_formula(text, condition=True)), AfterValidator(_names_metrics)
]


class ComposedMetric(Entry):
    formula: NumberFormula
