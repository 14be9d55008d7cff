"""What all checks share."""

from typing import Any, ClassVar

from checkmill.model import Entry
from checkmill.results import CheckResult, Status
from checkmill.wording import upper_snake


class Check(Entry):
    name: ClassVar[str]
    is_critical: bool = False

    def _result(self, passed: bool | None, message: str, **fields: Any) -> CheckResult:
        """`passed` is None for a check that cannot be judged."""
        return CheckResult(
            check_id=self.id,
            check_name=upper_snake(self.name),
            status=Status.ERROR if passed is None else Status.SUCCESS if passed else Status.FAILURE,
            message=message if message.endswith((".", "?")) else f"{message}.",
            is_critical=self.is_critical,
            description=self.description,
            metadata=self.shown_metadata,
            **fields,
        )
