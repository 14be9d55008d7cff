"""Data stays data, and every message fits its channel."""

import json
import re

import pyarrow as pa
import pytest
from hypothesis import given
from hypothesis import strategies as st
from markdown_it import MarkdownIt

from checkmill.targets.channels.people import Letter
from checkmill.targets.templates import escape_html, escape_markdown, one_line, render

HOSTILE = '=SUM(A1)\t<script>alert(1)</script>\n@channel <!here> **bold** [a](http://b) "Жук"'
MARKDOWN = MarkdownIt().enable(["strikethrough", "table"])


def as_read(markdown):
    """The text that a reader sees, and the kinds of formatting in it."""
    tokens = [child for token in MARKDOWN.parse(markdown) for child in token.children or [token]]
    return "".join(token.content for token in tokens).replace("\u200b", ""), {token.type for token in tokens}


@given(st.lists(st.sampled_from([*'*_`~|[]()<>!#&\\:-+=" \n\t.@', "a", "1", "amp;", "ж", "http://x"])).map("".join))
def test_no_value_can_format_markdown(value):
    text, kinds = as_read(escape_markdown(value))
    assert text == one_line(value)
    assert kinds <= {"text", "paragraph_open", "paragraph_close"}


@given(st.lists(st.sampled_from([*"_* .:/@-", "a", "ж", "http", "://", "WWW", "mailto", "b.org"])).map("".join))
def test_no_value_can_be_taken_for_a_link(value):
    as_shown = escape_markdown(value).replace("\\", "")
    assert not re.search(r"://|\bwww\.|\bmailto:[^\s\u200b]|@[\w-]+\.\w", as_shown, re.IGNORECASE)


@pytest.mark.parametrize(
    ("template", "expected"),
    [
        ("`{{ id }}` `{{date}}` {{ ids }}", '`my__job-1.x` `2026-01-31T00:00:00.000` ["a_b","c"]'),
        ("{{#ids}}<{{.}}>{{/ids}}{{^none}}!{{/none}}{{! comment }}", "<a_b><c>!"),
        ("a{{#id}} {{zero}}{{/id}}\n  {{#ids}}\n{{.}}\n  {{/ids}}\n{{>job.conf}}", "a 0\na_b\nc\n"),
        ("{{=<% %>=}}<% zero %><% absent %><% id.upper %>", "0"),
    ],
)
def test_mustache(template, expected):
    values = {"id": "my__job-1.x", "date": "2026-01-31T00:00:00.000", "ids": ["a_b", "c"], "none": [], "zero": 0}
    assert render(template, values, escape_markdown) == expected


def test_only_a_template_can_ask_for_raw_html():
    assert render("{{a}} {{{a}}}", {"a": "<b>"}, escape_html) == "&lt;b&gt; <b>"


@pytest.fixture
def everyone(job, mail, mattermost, web):
    attach = {"attachMetricErrors": True, "attachFailedChecks": True, "dumpSize": 10_000}
    job.target("summary", "email", recipients=["a@example.com"], **attach)
    job.target("summary", "mattermost", recipients=["#somechannel"], **attach)
    job.target("summary", "apprise", urls=[f"mmost://{web.address}/hunter2?image=no"], **attach)


def test_hostile_text_arrives_as_text(job, everyone, mail, mattermost, web, kafka, caplog):
    caplog.set_level("DEBUG")
    job.config["checks"]["snapshot"]["equalTo"][0]["description"] = HOSTILE
    job.target("errorCollection", "kafka", connection="broker", topic="errors")
    job.alert("webhook", url=f"http://{web.address}/hunter2")
    job.run(table=pa.table({"id": [HOSTILE], "email": pa.nulls(1)}))

    (received,), (post,), ((_, _, slack), (_, _, records)) = mail.mails, mattermost.posts, web.received
    assert "<script>" not in received.html
    assert one_line(HOSTILE) in received.text
    for markdown in (post["text"], slack["text"]):
        text, kinds = as_read(markdown)
        assert one_line(HOSTILE) in text
        assert not kinds & {"html_inline", "link_open"}
        assert not re.search("@channel|<!here", markdown)
    for files in (received.files, post["files"]):
        assert job.tsv(files["failedChecks.tsv"])[0]["description"] == f"'{HOSTILE}"
        assert json.loads(job.tsv(files["metricErrors.tsv"])[0]["rowData"])["id"] == HOSTILE
    assert records[0]["data"]["description"] == kafka.values("errors")[0]["data"]["rowData"]["id"] == HOSTILE
    assert "hunter2" not in "".join(record.getMessage() for record in caplog.records if record.name != "mail.log")


def test_500_failures_and_100_000_error_rows(job, everyone, mail, mattermost, web, kafka):
    job.config["metrics"]["regular"]["nullValues"] = [
        {"id": f"m{n}", "source": "t", "columns": ["email"]} for n in range(10)
    ]
    checks = [{"id": f"c{n}", "metric": f"m{n % 10}", "threshold": 0, "description": "ж" * 900} for n in range(500)]
    job.config["checks"]["snapshot"]["equalTo"] = checks
    job.settings["enablers"]["aggregatedKafkaOutput"] = True
    job.config["connections"]["kafka"][0]["parameters"] = ["compression.type=zstd"]  # the mock keeps 5 MB a partition
    job.target("errorCollection", "kafka", connection="broker", topic="errors", dumpSize=10_000)
    mattermost.largest_upload = 3_000_000

    result = job.run(table=pa.table({"id": range(10_000), "email": pa.nulls(10_000)}))

    assert [each.error for each in result.deliveries] == [None] * 4
    (received,), (post,), ((_, _, slack),) = mail.mails, mattermost.posts, web.received
    assert received.size < 10_000_000
    assert "475 more failed checks" in received.text
    for text, files in ((received.text, received.files), (post["text"], post["files"])):
        cut = f"metricErrors.tsv is cut to fit: it has {len(job.tsv(files['metricErrors.tsv'])):,} of 100,000 rows."
        assert (cut in text, [each.cuts for each in result.deliveries].count((cut,))) == (True, 1)
        assert len(job.tsv(files["failedChecks.tsv"])) == 500
    assert all("500 checks failed" in text and "Cut to fit" in text for text in (post["text"], slack["text"]))
    arrays = kafka.read("errors")
    assert max(len(value) for _, value in arrays) < 1_000_000
    assert len({record["data"]["errorHash"] for _, value in arrays for record in json.loads(value)}) == 100_000


def test_a_mail_server_with_a_small_limit_gets_fewer_rows(job, mail_server):
    job.target("summary", "email", recipients=["a@example.com"], attachMetricErrors=True, dumpSize=5000)
    with mail_server.serving(data_size_limit=200_000):
        (delivery,) = job.run(table=pa.table({"id": range(5000), "email": pa.nulls(5000)})).deliveries
    (received,) = mail_server.mails
    cut = f"metricErrors.tsv is cut to fit: it has {len(job.tsv(received.files['metricErrors.tsv'])):,} of 5,000 rows."
    assert (cut in received.text, delivery.cuts) == (True, (cut,))


def test_a_mail_whose_text_is_too_large_is_cut(job, mail_server):
    job.alert("email", recipients=["a@example.com"], template="<![x[ y]]>" + "<p>{{ jobId }} has failed</p>" * 2000)
    with mail_server.serving(data_size_limit=30_000):
        job.run()
    assert all(words in mail_server.mails[0].text for words in ("my_orders has failed", "more characters left out"))


def test_a_sample_of_error_rows_says_so(job, mail):
    job.target("summary", "email", recipients=["a@example.com"], attachMetricErrors=True)
    job.run(table=pa.table({"id": range(500), "email": pa.nulls(500)}))
    assert "Error rows are cut by dumpSize: 100 of 500 for no_email" in mail.mails[0].text


def test_a_very_short_message_keeps_its_news():
    letter = Letter("subject", "orders: rows failed. " * 20, True, [], ["A note. " * 12])
    assert letter.markdown(128) == ("orders: rows failed. " * 6)[:121] + "… (cut)"
