"""`checkmill schema`."""

import json

from checkmill.cli.console import say


def schema() -> None:
    """Print a JSON Schema of rules files, for completion and checking in editors."""
    from checkmill.job.rules.schema import json_schema

    say(json.dumps(json_schema(), indent=2))
