"""Rules as people write and save them: they work, or the message has the line and the remedy."""

import json
from contextlib import suppress
from datetime import date
from pathlib import Path

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from checkmill.errors import ConfigError
from checkmill.job.loading import is_rules, load
from checkmill.job.rules.reading import from_yaml
from checkmill.job.tree import as_json

START = "tables:\n  orders:\n    path: orders.csv\n    rules:\n      "
CLEAN = START + "- {notNull: email, warn: 1%}\n      - oneOf: {städte: [Köln, NO]}\n"
BOMB = "k0: &k0 [x, x, x, x]\n" + "".join(f"k{n + 1}: &k{n + 1} [{f'*k{n}, ' * 9}]\n" for n in range(30))

SLIPS_IN_A_RULE = [
    ("- not_null: a", 5, "rules[0]: there is no rule 'not_null'; did you mean 'notNull'?"),
    ("- accepted: a", 5, "the rules are notNull, unique, oneOf"),
    ("- notNull:a", 5, "a colon and a space"),
    ("- notNull: a\n        wran: 1", 6, "rules[0].wran: unknown key 'wran'; did you mean 'warn'?"),
    ("- notNull: a\n        warn: 0.05", 6, "rules[0].warn: '0.05' is no limit"),
    ("- {notNull: a, level: warn, fail: 1}", 5, "level contradicts the limit"),
    ("- notNull: a\n        unique: a", 5, "notNull and unique are 2 rules"),
    ("- notNull: a\n        notNull: b", 6, "the key 'notNull' is repeated from line 5"),
    ("- notNull: a\n      - warn: 5%", 6, "remove the '- '"),
    ("- notNull: a\n      warn: 5%", 6, "check the indentation"),
    ("- notNull: a\n          warn: 5%", 6, "check the indentation"),
    ("- notNull: a\n\t- unique: a", 6, "it has a tab"),
    ("notNull: a", 4, "start each rule with '- '"),
    ("- notNull: a\n        where: # soon", 6, "rules[0].where: it has no value"),
    ("- notNull:\xa0a\n        warn: 0", 5, "no-break space"),
    ("- key: a", 5, "move it to the table"),
    ("- oneOf: [a, b]", 5, "as in {status: [new, paid]}"),
    ("- oneOf:\n          a: x, y", 6, "put the values in brackets"),
    ("- oneOf:\n          a: [x]\n          warn: 1%", 5, "'warn' stands among the columns"),
    ("- oneOf: {a: [x, y]\n      - unique: a", 5, "is not closed"),
    ("- {oneOf: {a: [1], b: [2]}, id: x}", 5, "give each column a rule of its own"),
    ("- between: {a: 5}", 5, "expected [low, high]"),
    ("- between:\n          a: [0, 1]\n          b: [5, 1]", 7, "rules[0].between.b: its low end is above"),
    ("- type: {a: date}\n        format: QQQQQQ", 6, "rules[0].format: 'QQQQQQ' is not a date pattern"),
    ("- matches: {a: N\\d{3}}", 5, "put the whole text in single quotes"),
    ("- matches: {a: [A-Z]}", 5, "put it in single quotes"),
    ('- matches: {a: "\\d+"}', 5, "use single quotes"),
    ('- matches: {a: "\\bx"}', 5, "use single quotes"),
    ("- matches: {a: '(x'}", 5, "rules[0].matches.a: the regex '(x' has an unclosed"),
    ("- matches: {a: 'x}", 5, "a quote opens here"),
    ("- holds: a = 'x: y'", 5, "put the whole text in double quotes"),
    ("- holds: !a", 5, "for a tag"),
    ("- {holds: a in (1, 2)}", 5, "if a text has a comma, put the whole text in single quotes"),
    ("- holds: a > 1\n        where: b >", 6, "rules[0].where: the condition is not valid Spark SQL"),
    ("- references: {a: order.id}", 5, "there is no table 'order'; did you mean 'orders'?"),
    ("- references: {a: orders}", 5, "expected table.column"),
    ("- sameAs: [other]", 5, "expected one text, found a list; give one and remove the brackets"),
    ("- notNull: a, b", 5, "put several columns in brackets"),
    ("- oneOf: {a: [x], level: warn}", 5, "'level' stands among the columns"),
    ("- oneOf: {a: [x], by: b}", 5, "'by' stands among the columns"),
    ("- notNull: a\n        isCritical: false", 6, "unless it says level: warn"),
    ("- {value: rows, min: 1}", 5, "value takes atLeast and atMost"),
    ("- sameAs: orders", 5, "a table always equals itself"),
    ("- noRows: select * from {{ order }}", 5, "did you mean 'orders'?"),
    ("- noRows: select * from orders", 5, "write a table as {{ orders }}"),
    ("- {noRows: select from {{ orders }}}", 5, "it is read as Spark SQL: "),
    ("- value: rows", 5, "give atLeast, atMost or both"),
    ("- {value: mean(a), atLeast: 1}", 5, "as in avg(amount)"),
    ("- {value: rows, atLeast: 5%}", 5, "only nullShare is compared with a share"),
    ("- {value: rows, atLeast: 1, warn: 0}", 5, "write level: warn"),
    ("- usual: rows\n        minHistory: 0", 6, "rules[0].minHistory: expected at least 1"),
    ("- {usual: rows, minRows: 3}", 5, "add by"),
    ("- fresh: {a: 6}", 5, "'6' is not a duration"),
    ("- fresh: {a: -6h}", 5, "an age cannot be negative"),
    ("- columns: unchaged", 5, "did you mean 'unchanged'?"),
    ("- columns:\n          a: text\n          b: intger", 7, "did you mean 'integer'?"),
    ("- notNull: a\n      - {notNull: a, warn: 1}", 6, "orders.notNull.a, is also that of the rule on line 5"),
    ("- holds: a > ${nope}", 5, "${nope} has no value; pass -e nope=VALUE"),
    ("- {holds: a > ${x:-1}}", 5, "with no default"),
]
SLIPS_IN_THE_FILE = [
    ("tables:\n  - a: {path: a.csv}", 1, "with no '- ' before it"),
    ("tables:\n  a:\n    path: a.csv\n  rules:\n    - notNull: a", 4, "indent it further"),
    ("tables:\n  a: {path: a.csv}\nrules: []", 3, "they belong to a table"),
    ("tables:\n  a: {path: a.csv}", 1, "nothing would be checked"),
    ("tables:\n\xa0a: {path: a.csv}", 2, "U+00A0"),
    ("tables:\n  a b: {path: a.csv, key: a}", 2, "real name can go in table"),
    ("tables:\n  a:\n    path: a.csv\n    rule: []", 4, "tables.a.rule: unknown key 'rule'; did you mean 'rules'?"),
    ("tables:\n  a: {path: a.csv, notNull: a}", 2, "put it in the list under rules"),
    ("tables:\n  a: {path: a/, key: a}", 2, "add kind"),
    ("tables:\n  a: {path: *.csv, key: a}", 2, "for an alias"),
    (CLEAN + "    key:", 7, "tables.orders.key: it has no value"),
    ("tables:\n  a: {key: a}", 2, "tables.a: it has neither a path nor a connection"),
    ("tables:\n  a: {key: a, table: b}", 2, "add connection"),
    ("tables:\n  a: {key: a, url: b}", 2, "gets a name under connections"),
    ("connections:\n  postgresql://me:hunter2@h/d: a\n" + CLEAN, 2, "connections.postgresql://me:***@h/d"),
    ("tables:\n  a: {key: a, path: a.csv, options: {nullValue: NULL}}", 2, "put it in single quotes"),
    ("tables:\n  a:\n    key: a\n    path: a.csv\n    slice: {column: a, length: 0d}", 5, "tables.a.slice.length:"),
    ("tables:\n  a:\n    key: a\n    path: a.csv\n    where: a >", 5, "tables.a.where: the condition is not valid"),
    ("tables:\n  a: {path: a.csv}\n  b: {path: b.csv, rules: [sameAs: a]}", 3, "give the table one"),
    ("connections: {shop: 'sqlite:///a'}\ntables:\n  a: {key: a, connection: shp}", 3, "did you mean 'shop'?"),
    ("connections:\n  w: a.db\ntables: {a: {key: a, connection: w}}", 2, "sqlite:///shop.db"),
    ("connections:\n  w: sqlite://a.db\ntables: {a: {key: a, connection: w}}", 2, "three slashes"),
    (CLEAN + "dateVariables:\n  - {name: d}", 8, "dateVariables[0].format: this key is required"),
    (
        CLEAN + "targets:\n  results:\n    file:\n      save: {kind: json}\n      resultTypes: [checks]",
        10,
        "file.save.path: this key is required",
    ),
    (CLEAN + "---\njob: b", 8, "a second document"),
    (CLEAN + "job: \0", 7, "U+0000"),
    ("%YAML 1.3\n---\na: 1", 1, "it is not YAML 1.2"),
    ("a: &a [*a]", 1, "for an alias"),
    ("a: " + "[" * 150, 1, "nested deeper"),
    (BOMB, 7, "with its aliases spelt out"),
]


def test_each_slip_is_told_once_at_its_line(faults):
    slips = [*((START + text, *rest) for text, *rest in SLIPS_IN_A_RULE), *SLIPS_IN_THE_FILE]
    told = [(faults(text), f"rules.yml, line {line}: ", words) for text, line, words in slips]
    assert [
        each for each, start, words in told if len(each) > 1 or not each[0].startswith(start) or words not in each[0]
    ] == []


@pytest.mark.parametrize("text", ["", "# soon\n", "---\n"])
def test_an_empty_file(faults, text):
    assert faults(text)[0].startswith("rules.yml: it is empty; a rules file is like tables: ")


def test_faults_come_together_in_the_order_of_the_file(faults):
    rules = "- {value: rows, atLeast: x}\n      - matches: {a: '('}\n      - {notNull: a, fail: x}"
    assert [each.split(":")[0] for each in faults(START + rules)] == [f"rules.yml, line {line}" for line in (5, 6, 7)]


def test_a_mapping_has_keys_in_place_of_lines(faults, loaded):
    table = {"path": "a.csv", "rules": [{"between": {"day": (date(2026, 1, 1), None)}}, {"oneOf": {"n": {2, 1}}}]}
    job = loaded({"tables": {"a": table}}).job
    assert [each[0]["params"] for each in job.config["metrics"]["regular"].values()] == [
        {"low": "2026-01-01"},
        {"values": ["1", "2"]},
    ]
    assert job.origins["metric", "a.oneOf.n"] == "the rules, tables.a.rules[1]"
    assert faults({"tables": {"a": {"path": "a.csv", "rules": [{"length": {"a": [2, 1]}}]}}}) == [
        "the rules: tables.a.rules[0].length.a: its low end is above its high end; swap them"
    ]


@pytest.mark.parametrize(
    "text",
    [
        "\ufeff" + CLEAN,
        CLEAN.replace("\n", "\r\n"),
        CLEAN.replace("\n", "\r"),
        f"%YAML 1.2\n---\n{CLEAN}...\n",
        f"---\n{CLEAN}---\n",
        CLEAN.replace("email", "[email]"),
        CLEAN.replace("{notNull: email, warn: 1%}", "{<<: &limits {warn: 1%, notNull: other}, notNull: email}"),
        json.dumps(from_yaml(CLEAN, "").plain(), indent="\t"),
        json.dumps(from_yaml(CLEAN, "").plain(), separators=(",", ":")),
    ],
)
def test_other_ways_to_save_the_same_rules(loaded, text):
    assert loaded(text).job.config == loaded(CLEAN).job.config


def test_a_share_may_have_a_space(loaded):
    assert loaded(CLEAN.replace("1%", "1 %")).job.checks == loaded(CLEAN).job.checks


def test_a_file_that_is_not_utf8(project):
    Path("rules.yml").write_bytes(CLEAN.encode("latin-1"))
    with pytest.raises(ConfigError, match=r"rules\.yml, line 6: the file is not UTF-8"):
        load("rules.yml", None, None, {})


def test_scalars_stay_as_they_are_written(loaded):
    written = ["NO", "007", "1.10", "2026-01-31", "0x1F", "1_000", "1e3", "True", "12:30", "-0", ".5", "0.00001"]
    job = loaded(START + f"- oneOf: {{a: [{', '.join(written)}, 'null', null, 5, true]}}").job
    assert job.regular_metrics[0].params.values == (*written, "null", "5", "true")


@given(st.from_regex(r"-?[0-9]{1,20}(\.[0-9]{1,20})?", fullmatch=True))
def test_a_number_is_stored_in_its_own_digits(text):
    assert str(as_json(from_yaml(text, "").value)) == text


@given(
    st.recursive(
        st.none() | st.text(), lambda inner: st.lists(inner) | st.dictionaries(st.text("ab ${}"), inner), max_leaves=8
    )
)
def test_json_is_read_as_json(value):
    assert from_yaml(json.dumps(value), "").plain() == value


@settings(max_examples=300)
@given(st.lists(st.sampled_from([*"{}[]:,-'\"#&*!|>%\\?\t\n a", "${", "<<", "\n  ", ": ", "- ", "---"]), max_size=14))
def test_any_text_is_read_or_refused_in_our_own_words(pieces):
    with suppress(ConfigError):
        assert from_yaml("".join(pieces), "").depth <= len(pieces) + 1


def test_which_files_are_rules(project):
    texts = {
        "a.json": '{"tables": {"t": {"key": "id"}}}',
        "b.json": '{"tables": {},}',
        "c.json": '{"jobConfig": {}, "tables": {}}',
    }
    for name, text in (texts | {"d.conf": "tables {}"}).items():
        project.write(name, text)
    names = [*texts, "d.conf", "absent.json", "absent.yml", "ABSENT.YAML"]
    assert [name for name in names if is_rules(name)] == ["a.json", "b.json", "absent.yml", "ABSENT.YAML"]
    with pytest.raises(ConfigError, match=r"a\.json: a rules file is a job of its own"):
        load(["job.conf", "a.json"], None, None, {})


def test_json_with_a_misspelt_tables_is_rules_but_a_file_of_variables_is_not(project):
    project.write("rules.json", '{"tabels": {"a": {"path": "a.csv", "key": "id"}}}')
    with pytest.raises(ConfigError, match="unknown key 'tabels'; did you mean 'tables'"):
        load("rules.json", {}, None, {})
    project.write("names.json", '{"tables": {"main": "orders"}}')
    project.write("id.conf", "jobConfig.jobId: ${tables.main}")
    assert load(["names.json", "job.conf", "id.conf"], {}, None, {}).job.id == "orders"
