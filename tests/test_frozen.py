from dataclasses import field, replace

from checkmill.frozen import frozen


@frozen
class Login:
    user: str
    password: str = field(default="", repr=False)
    note: str = field(default="", compare=False)


@frozen
class Administrator(Login):
    pass


def test_equal_fields_make_one_key():
    assert len({Login("a", "b"), Login("a", "b", note="other"), replace(Login("a"), password="b")}) == 1


def test_another_field_or_class_makes_another_key():
    assert len({Login("a", "b"), Login("a", "c"), Administrator("a", "b"), ("a", "b")}) == 4
    assert Login("a") != Administrator("a")


def test_a_hidden_field_is_not_shown():
    assert repr(Administrator("a", "secret")) == "Administrator(user='a', note='')"
