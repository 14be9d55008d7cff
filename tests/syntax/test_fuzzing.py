import random

import pytest

from tests.support.fuzzing import TARGETS

ODD = [
    "\0",
    "\n",
    "%",
    "%ff",
    "'",
    "[",
    "]",
    "(",
    "\\",
    "9" * 30,
    "9" * 5000,
    "-",
    "²",
    "٣",
    "İ",
    "\ud800",
    "nan",
    "1e999",
    "/../",
]


def mutants(seeds, count):
    chance = random.Random(1)
    for _ in range(count):
        text = chance.choice(seeds)
        for _ in range(chance.randint(0, 3)):
            start, other = chance.randrange(len(text) + 1), chance.choice(seeds)
            piece = chance.choice([chance.choice(ODD), other[chance.randrange(len(other)) :][:6], ""])
            text = text[:start] + piece + text[start + chance.randint(0, 3) :]
        yield text


@pytest.mark.parametrize("target", TARGETS, ids=lambda target: target.__name__)
def test_damaged_text_works_or_is_refused_clearly(target):
    for text in mutants(TARGETS[target], 1500):
        target(text)
