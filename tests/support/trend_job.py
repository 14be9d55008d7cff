"""A job whose one check needs history."""

import checkmill

_JOB = """
jobConfig {
  jobId: orders
  sources.file: [{id: orders, kind: delimited, path: orders.csv, header: true}]
  metrics.regular.rowCount: [{id: rows, source: orders}]
  checks.trend.averageBoundFull: [{id: steady, metric: rows, rule: record, windowSize: 2, threshold: 0.5}]
}
"""


def trend_bounds(project, place, date):
    """Half and one and a half times the average of the two results of `rows` before this date."""
    project.write("job.conf", _JOB)
    (check,) = checkmill.run("job.conf", place.settings, reference_date=date).checks
    return check.lower_bound, check.upper_bound
