"""Masking leaves alone what only speaks of passwords and tokens."""

import pytest

from checkmill.secrets import masked


@pytest.mark.parametrize(
    "entry",
    [
        {"filter": "token_count=0 and has_password = true and status = 'paid'"},
        {"where": "password = '' or password=old_password"},
        {"expr": ["token_count=0", "case when password = login then 'weak' end as verdict"]},
        {"query": "select token from sessions where token_count=0 order by 1"},
        {"table": "(select token from sessions where token_count=0) own"},
        {"params": {"regex": "^https?://[^:]+:[^@]+@.*(password=|token=)", "domain": ["token=a"]}},
        {"columns": ["password", "token"], "description": "Password: each row has one token"},
        {"jobDescription": "See https://wiki.example.com:8443/dq, or ask ann@example.com (or bob@example.com)."},
    ],
)
def test_ordinary_entries_are_kept_whole(entry):
    assert masked(entry) == entry


@pytest.mark.parametrize(
    ("key", "text", "shown"),
    [
        ("where", "api_key='hun''ter2' and day = '2026'", "api_key='***' and day = '2026'"),
        ("filter", 'password = md5("hunter2") and a > 0', 'password = md5("***") and a > 0'),
        ("query", "select * from dblink('user=u password=' || 'hunter2')", "select * from dblink('user=u password=***"),
        ("query", "select * from dblink($$user=u password=hunter2$$)", "select * from dblink($$user=u password=***"),
        ("query", "select 1 -- it's\nfrom f('password=hunter2')", "select 1 -- it's\nfrom f('password=***"),
        ("query", "select * from f('db://u:hun''ter2@h/a')", "select * from f('db://u:***@h/a')"),
        ("description", "http://a:80/b, db://u:hun ter2@h.example.com", "http://a:80/b, db://u:***@h.example.com"),
    ],
)
def test_secrets_among_ordinary_text_are_masked(key, text, shown):
    assert masked({key: text}) == {key: shown}
