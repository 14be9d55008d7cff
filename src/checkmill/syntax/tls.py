"""Which settings of a connection are about TLS. To ignore one would protect less than its author believes."""

import re
from collections.abc import Iterable

_ABOUT_TLS = re.compile(
    r"ssl|tls|secur|cert|trust(?!ed)|keystore|encrypt|crypto|cipher|wallet|crl|ocsp|fips|channel_?binding|gssenc"
)


def about_tls(names: Iterable[str]) -> list[str]:
    # Words such as classLoader and lossless hold "ssl" too.
    return [name for name in names if _ABOUT_TLS.search(re.sub("class|access|less|loss|process", "", name.lower()))]


def cannot_honour(names: Iterable[str], why: str) -> str:
    """The message. It quotes no value."""
    return f"{', '.join(names)} cannot be honoured, and no setting about TLS is ever ignored: {why}"
