import json
from datetime import date, timedelta

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from tests.support.in_process import call  # noqa: F401
from tests.support.mail import MailServer

ANN = "ann@example.com"


class Shop:
    """A rules file on a day's orders, of which some have no email, and a real mail server that its alerts reach."""

    def __init__(self, project, call, mail):  # noqa: F811
        self.project, self._call, self.mail, self._read = project, call, mail, 0
        self.settings = mail.settings() | {
            "dateTimeOptions": {"referenceDateFormat": "yyyy-MM-dd"},
            "enablers": {"allowNotifications": True},
            "storage": {"dbType": "sqlite", "url": "results.db"},
        }
        self.table = {"path": "orders.parquet", "rules": [{"id": "email", "notNull": "email"}]}
        self.alert = {"id": "mail", "recipients": [ANN], "notify": "onChange", "notifyOnRecovery": True}
        self.rules = {
            "job": "shop",
            "tables": {"orders": self.table},
            "targets": {"checkAlerts": {"email": [self.alert]}},
        }

    @property
    def rule(self):
        return self.table["rules"][0]

    def call(self, *arguments):
        self.project.write("shop.yml", json.dumps(self.rules))
        self.project.write("app.conf", json.dumps({"appConfig": self.settings}))
        return self._call(*arguments, "-a", "app.conf")

    def answer(self, command, *arguments, check="email"):
        done = self.call(command, "shop", check, *arguments)
        assert done.returncode == 0, done.stderr
        return done.stdout.strip()

    def mute(self, *arguments, until=20):
        return self.answer("mute", "--until", day(until), "--why", "DATA-7", *arguments)

    def run(self, number, nulls, *arguments):
        """Each country has 1,000 orders. `nulls` are Germany's, or by country."""
        nulls = nulls if isinstance(nulls, dict) else {"DE": nulls}
        emails = [None if row < count else "a" for count in nulls.values() for row in range(1000)]
        countries = [country for country in nulls for _ in range(1000)]
        pq.write_table(pa.table({"email": pa.array(emails, pa.string()), "country": countries}), "orders.parquet")
        return self.call("run", "shop.yml", "-m", "-d", day(number), *arguments)

    def new_mails(self):
        mails, self._read = self.mail.mails[self._read :], len(self.mail.mails)
        return mails

    def days(self, first, *nulls):
        """For each day, `!` if it fails the run, `m` if it sends a mail, `r` if that is of a recovery, or `.`."""
        told = []
        for number, each in enumerate(nulls, first):
            code = self.run(number, each).returncode
            mails = "".join("r" if "recovered" in mail["Subject"] else "m" for mail in self.new_mails())
            told.append({0: "", 1: "!"}[code] + mails or ".")
        return " ".join(told)


def day(number):
    return str(date(2026, 1, 1) + timedelta(days=number - 1))


@pytest.fixture
def shop(project, call):  # noqa: F811
    with MailServer().serving() as mail:
        yield Shop(project, call, mail)
