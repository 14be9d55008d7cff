"""Failures reach the addresses of their owners, by level."""

import pyarrow as pa
import pytest

import checkmill


class Shop:
    """Of its 10 orders, one with no email is a warning, and more than five are critical."""

    def __init__(self, job):
        self.job, self.day = job, 0
        del job.settings["enablers"]["allowNotifications"]
        self.rule = {"notNull": "email", "warn": 0, "fail": "50%"}
        self.table = {"owner": "ops", "rules": [self.rule]}
        self.owners = {"ops": {"fail": ["mailto:pager@example.com"], "warn": ["mailto:team@example.com"]}}
        self.rules = {"job": "shop", "owners": self.owners, "tables": {"orders": self.table}}

    def run(self, nulls, rows=10, **options):
        self.day += 1
        emails = pa.array([None] * nulls + ["a"] * (rows - nulls), pa.string())
        frames = {"orders": pa.table({"id": pa.array(range(rows), pa.int64()), "email": emails})}
        date = f"2026-01-{self.day:02}"
        return checkmill.run(
            self.rules, self.job.settings, reference_date=date, sources=frames, migrate=True, **options
        )


@pytest.fixture
def shop(job):
    return Shop(job)


def told(mail):
    """Since it was last asked: each recipient's name, with the news in the subject."""
    found = [(each.recipients[0].partition("@")[0], each["Subject"].partition(": ")[2]) for each in mail.mails]
    mail.mails.clear()
    return sorted(f"{name}: {news.rpartition(' on ')[0].removeprefix('orders.notNull.email ')}" for name, news in found)


def story(shop, mail, *nulls):
    return [told(mail) for each in nulls if shop.run(each)]


def test_a_failure_is_followed_through_its_levels(shop, mail):
    assert story(shop, mail, 0, 3, 3, 6, 6, 3, 0, 0, 6, 0) == [
        [],
        ["team: warned"],
        [],
        ["pager: failed (critical)"],
        [],
        [],
        ["pager: recovered", "team: recovered"],
        [],
        ["pager: failed (critical)"],
        ["pager: recovered"],
    ]
