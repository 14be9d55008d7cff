"""The URLs of the dashboard's pages, which alerts link to as the pages do to each other."""

from urllib.parse import quote, urlencode


def page_path(kind: str, *ids: str) -> str:
    """Relative to the dashboard's root. Ids are parameters, since `..` is a valid one."""
    names = ("job", "date" if kind == "run" else "id")
    return f"{kind}?{urlencode(dict(zip(names, ids, strict=False)), quote_via=quote)}"
