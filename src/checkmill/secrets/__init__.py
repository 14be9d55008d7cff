"""Keep secrets out of whatever is stored or shown."""

from checkmill.secrets.keys import SECRET_NAME, is_harmless
from checkmill.secrets.messages import secrets_among, without_partitions, without_secrets
from checkmill.secrets.trees import masked, may_be_secret
from checkmill.secrets.urls import MASK, masked_address, masked_text

__all__ = [
    "MASK",
    "SECRET_NAME",
    "is_harmless",
    "masked",
    "masked_address",
    "masked_text",
    "may_be_secret",
    "secrets_among",
    "without_partitions",
    "without_secrets",
]
