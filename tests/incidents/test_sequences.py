"""Random runs, mutes and refusals, held against what each address has read in its mail."""

import csv
import io
import json
import random

import pytest

from tests.incidents.conftest import day

LEVELS = {"pager@example.com": {"fail"}, "team@example.com": {"warn"}, "all@example.com": {"fail", "warn"}}
COUNTRIES = ("DE", "FR")
WARN, FAIL = 2, 30


class Model:
    """A rule by country, whose groups are muted one by one."""

    def __init__(self):
        self.nulls = dict.fromkeys(COUNTRIES, 0)
        self.mutes = {}
        """By country: the last day, and the failure that is accepted."""
        self.was_muted = set()
        """In the last run that had the country."""
        self.read = {address: {} for address in LEVELS}
        """By country: the failure in the last mail that named it."""

    def counting(self):
        failing = {country: count for country, count in self.nulls.items() if count and count > WARN}
        for country, mute in self.mutes.items():
            mute["accepted"] = mute["accepted"] or failing.get(country)
        mutes = self.mutes
        return {each: n for each, n in failing.items() if each not in mutes or n >= 2 * mutes[each]["accepted"]}


def level(count):
    return "fail" if count > FAIL else "warn"


def named(mail):
    table = mail.files.get("failedGroups.tsv", b"").decode("utf-8-sig")
    return {json.loads(row["group"])["country"] for row in csv.DictReader(io.StringIO(table), delimiter="\t")}


@pytest.mark.parametrize("seed", [7, 13])
def test_no_failure_goes_untold_and_none_is_told_under_its_mute(shop, seed):
    del shop.rules["targets"]
    pager, team, everything = (f"mailto:{address}" for address in LEVELS)
    shop.rules["owners"] = {"ops": {"fail": [pager, everything], "warn": [team, everything]}}
    shop.rule.update(by="country", warn=WARN, fail=FAIL, owner="ops")
    chance, model = random.Random(seed), Model()
    shop.run(1, model.nulls)
    for number in range(2, 22):
        country, action = chance.choice(COUNTRIES), chance.random()
        if action < 0.3:
            shop.mute("--group", f"country={country}", until=(until := number + chance.randrange(5)))
            accepted = model.nulls[country] if (model.nulls[country] or 0) > WARN else None
            model.mutes[country] = {"until": until, "accepted": accepted}
        elif action < 0.4 and country in model.mutes:
            shop.answer("unmute", "--group", f"country={country}")
            del model.mutes[country]
        model.mutes = {each: mute for each, mute in model.mutes.items() if number <= mute["until"]}
        for country in chance.sample(COUNTRIES, chance.randint(1, 2)):
            model.nulls[country] = chance.choice([None, 0, 0, 5, 9, 10, 20, 35, 40, 69, 70, 200])
        shop.mail.refusals = {address: "550 No such user" for address in LEVELS if chance.random() < 0.15}

        present = {country: count for country, count in model.nulls.items() if count is not None}
        code, counting = shop.run(number, present | {"IT": 0}).returncode, model.counting()
        assert (code == 1) == ("fail" in map(level, counting.values())), day(number)
        mails = {mail.recipients[0]: mail for mail in shop.new_mails()}
        for address, read in model.read.items():
            heard = {country: count for country, count in counting.items() if level(count) in LEVELS[address]}
            over = {country for country in read if present.get(country) == 0}
            due_again = read.keys() & heard.keys() & (model.was_muted - model.mutes.keys())
            read.update(dict.fromkeys(due_again, 0))
            if address in mails:
                assert named(mails[address]) == heard.keys(), day(number)
                assert not any(
                    f"={each}" in mails[address].text for each in present if present[each] and each not in heard
                )
                read.update(heard)
            if address not in shop.mail.refusals:
                assert all(each in read and count < 2 * read[each] for each, count in heard.items()), day(number)
                assert all(f"={each}" in mails[address].text for each in over - model.mutes.keys()), day(number)
            for country in over:
                del read[country]
        model.was_muted = (model.was_muted - present.keys()) | (model.mutes.keys() & present.keys())
