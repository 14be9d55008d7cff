from dataclasses import field, replace

from checkmill.frozen import frozen


@frozen
class Login:
    user: str
    password: str = field(default="", repr=False)
    note: str = field(default="", compare=False)
    options: dict = field(default_factory=dict, hash=False, repr=False)


@frozen
class Administrator(Login):
    pass


def test_equal_fields_make_one_key():
    assert len({Login("a", "b"), Login("a", "b", note="other"), replace(Login("a"), password="b")}) == 1


def test_another_field_or_class_makes_another_key():
    assert len({Login("a", "b"), Login("a", "c"), Administrator("a", "b"), ("a", "b")}) == 4
    assert Login("a") != Administrator("a")
    assert Login("a") != Login("a", options={"b": 1})


def test_a_hidden_field_is_not_shown():
    assert repr(Administrator("a", "secret")) == "Administrator(user='a', note='')"
