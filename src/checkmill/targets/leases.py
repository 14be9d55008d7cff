"""Who holds a lease on a message."""

import hashlib
import os
import uuid
from contextlib import suppress
from functools import cache
from pathlib import Path


def new_owner() -> str:
    return f"{_process_table()}:{os.getpid()}:{uuid.uuid4().hex[:12]}"


def has_died(owner: str) -> bool:
    """Whether the owner is known to be gone, so that its lease need not be waited out after a kill."""
    table, _, rest = owner.partition(":")
    if not table or table != _process_table():
        return False
    return not Path("/proc", rest.partition(":")[0]).exists()


@cache
def _process_table() -> str:
    """The same for processes that can see each other's ids, or empty where that cannot be told."""
    with suppress(OSError):
        boot, namespace = Path("/proc/sys/kernel/random/boot_id").read_text(), Path("/proc/self/ns/pid").readlink()
        # With the user too, since /proc may hide the processes of others.
        return hashlib.sha256(f"{boot}{namespace}{os.getuid()}".encode()).hexdigest()[:16]
    return ""
