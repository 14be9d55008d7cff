"""Plain JSON is HOCON too."""

import json

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from checkmill import ConfigError
from checkmill.job.documents import Document, Posted
from checkmill.job.posted import faults_of_job
from checkmill.job.tree import as_json

TEXTS = st.text(st.sampled_from('ab."\\\n#ж😀 '), max_size=4) | st.sampled_from(["${a}", "include", "1", "true"])
VALUES = st.recursive(
    TEXTS, lambda inner: st.lists(inner, max_size=3) | st.dictionaries(TEXTS, inner, max_size=3), max_leaves=8
)


@settings(max_examples=100)
@given(VALUES, st.booleans(), st.sampled_from([None, 2]))
def test_it_means_what_it_means_as_json(value, is_escaped, indent):
    text = json.dumps({"jobConfig": {"key": value}}, ensure_ascii=is_escaped, indent=indent)
    assert as_json(Document(Posted(text.encode()), "jobConfig").resolve({})) == {"key": value}


def test_a_number_keeps_its_spelling():
    assert Document(Posted(b'{"a": [1.50, 1E3, -0]}'), "a").resolve({}) == ["1.50", "1E3", "-0"]
    with pytest.raises(ConfigError, match=r"line 1, column 7: invalid float"):
        Document(Posted(b'{"a": 1e999}'), "a")


def test_a_repeated_key_merges_or_is_a_fault():
    assert Document(Posted(b'{"a": {"b": "1"}, "a": {"c": "2"}}'), "a").resolve({}) == {"b": "1", "c": "2"}
    text = b'{"jobConfig": {"checks": {"expression": [{"id": "a"}],\n"expression": [{"id": "b"}]}}}'
    assert "line 2: jobConfig.checks.expression is replaced, which drops a" in faults_of_job(text, {})[0]
