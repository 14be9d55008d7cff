"""Stored results for people: pages with charts, as one file or from a server."""

from checkmill.report.backtests import backtest_page
from checkmill.report.files import pages_of_runs

__all__ = ["backtest_page", "pages_of_runs"]
