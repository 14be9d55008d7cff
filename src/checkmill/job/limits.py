"""The limits of a job, beside those of any configuration."""

MOST_METRICS_AND_CHECKS = 50_000
TOO_MANY = f"the job has more than the limit of {MOST_METRICS_AND_CHECKS:,} metrics and checks"


def screened(text: str, origin: str) -> str:
    return text
