"""The URLs of the dashboard's pages, which alerts link to as the pages do to each other."""

from collections.abc import Mapping
from urllib.parse import quote, urlencode


def page_path(kind: str, *ids: str, chosen: Mapping[str, str] | None = None) -> str:
    """Relative to the dashboard's root. Ids are parameters, since `..` is a valid one.

    They come after what the reader has chosen, so that a page's script can append a run's date.
    """
    names = ("job", "date" if kind == "run" else "id")
    query = urlencode({**(chosen or {}), **dict(zip(names, ids, strict=False))}, quote_via=quote)
    return kind + (query and f"?{query}")
