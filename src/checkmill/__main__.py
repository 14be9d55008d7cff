"""The `checkmill` command."""

import gc
import os
import signal
import sys
from types import FrameType
from typing import NoReturn

_M_TRIM_THRESHOLD, _M_MMAP_THRESHOLD, _M_ARENA_MAX = -1, -3, -8


class _Stopped(BaseException):
    """Not a `KeyboardInterrupt`, which Typer would swallow without a word."""


def _start_lightly() -> None:
    """For the command's own process. `checkmill.run` changes nothing of the kind in its host."""
    # Imports make many objects and no garbage, so the first collection waits until a short run would be over.
    gc.set_threshold(400_000)
    gc.callbacks.append(lambda phase, info: gc.set_threshold(20_000))
    os.environ.setdefault("PYDANTIC_DISABLE_PLUGINS", "1")  # looking for them reads every installed package's metadata
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")  # NumPy's would spin idly, and reserve address space


def _tune_memory() -> None:
    import ctypes
    import resource

    # Only glibc has it. By default it gives back the memory of each block of a file, and pays to get it again.
    mallopt = getattr(ctypes.CDLL(None), "mallopt", lambda *_: None)
    mallopt(_M_TRIM_THRESHOLD, 32 << 20)
    mallopt(_M_MMAP_THRESHOLD, 4 << 20)
    # Under `ulimit -v`, what is only reserved counts as used: 64 MB for each thread, and 1 GB for Arrow.
    if resource.getrlimit(resource.RLIMIT_AS)[0] != resource.RLIM_INFINITY:
        mallopt(_M_ARENA_MAX, 1)
        os.environ.setdefault("ARROW_DEFAULT_MEMORY_POOL", "system")


def main() -> NoReturn:
    _start_lightly()
    if sys.platform == "linux":
        _tune_memory()
    received: list[int] = []

    def stop(number: int, frame: FrameType | None) -> None:
        if received:  # asked twice: give up on tidying
            os._exit(128 + number)
        received.append(number)
        raise _Stopped

    for number in (signal.SIGINT, signal.SIGTERM):
        signal.signal(number, stop)
    try:
        from checkmill.cli.app import invoke

        code = invoke(sys.argv[1:], was_stopped=lambda: bool(received))
    except BaseException:
        # A library may have turned the signal's exception into one of its own.
        if not received:
            raise
    if received:
        cause = "Ctrl-C" if received[0] == signal.SIGINT else "SIGTERM"
        sys.stderr.write(f"Stopped by {cause}. A save is all or nothing, so stored history is intact.\n")
        code = 128 + received[0]
    gc.freeze()  # spares the collections of the interpreter's shutdown
    sys.exit(code)


if __name__ == "__main__":
    main()
