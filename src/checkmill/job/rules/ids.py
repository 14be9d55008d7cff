"""The ids that rules get by default. They key the history, so what is here must never change."""

import hashlib
import json
import re
from collections.abc import Sequence

_LONGEST = 128
_MOST_OF_A_TEXT = 24


def default_id(start: str, names: Sequence[str], by: Sequence[str], sql: str | None, where: str | None) -> str:
    """`start` is like `orders.notNull`, and `names` are the columns. The texts have their variables unsubstituted.

    An id that cannot show all of this ends in a digest of it.
    """
    names, by = sorted(names), sorted(by)
    texts = [" ".join((each or "").split()) for each in (sql, where)]
    parts = [start, "-".join(map(_as_word, names)), _opening(texts[0])]
    parts += ["by", "-".join(map(_as_word, by))] if by else []
    parts += ["where", _opening(texts[1])] if where else []
    shown = ".".join(filter(None, parts))
    is_whole = not any(texts) and all(re.fullmatch(r"[\w.]+", each) for each in (*names, *by))
    return shown if is_whole and len(shown) <= _LONGEST else _with_digest(shown, [start, names, by, *texts])


def derived_id(own: str, role: str) -> str:
    """Of a source that the lowering adds."""
    text = f"{own}.{role}"
    return text if len(text) <= _LONGEST else _with_digest(text, text)


def as_job_id(file_stem: str) -> str:
    return re.sub(r"[^\w.-]+", "_", file_stem)[:_LONGEST]


def _as_word(name: str) -> str:
    return re.sub(r"[^\w.]+", "_", name)


def _opening(text: str) -> str:
    """As many whole words as fit."""
    words = " ".join(re.findall(r"\w+", text))
    if len(words) > _MOST_OF_A_TEXT:
        words = words[: _MOST_OF_A_TEXT + 1].rsplit(" ", 1)[0][:_MOST_OF_A_TEXT]
    return words.replace(" ", "_")


def _with_digest(shown: str, whole: object) -> str:
    digest = hashlib.sha256(json.dumps(whole).encode()).hexdigest()[:8]
    return f"{shown[: _LONGEST - len(digest) - 1]}.{digest}"
