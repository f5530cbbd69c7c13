"""What the command line and the worker share in running a workflow."""

import time
from collections.abc import Iterator
from contextlib import contextmanager

from motionmodel.errors import InputError
from motionmodel.progress import Progress


def throttled(progress: Progress, period_s: float) -> Progress:
    """Pass on each new stage at once, and the same stage only once in ``period_s``."""
    last_stage, last_time = "", 0.0

    def report(stage: str, done: float) -> None:
        nonlocal last_stage, last_time
        if stage != last_stage or time.monotonic() - last_time > period_s:
            last_stage, last_time = stage, time.monotonic()
            progress(stage, done)

    return report


@contextmanager
def explaining_system_errors() -> Iterator[None]:
    """Raise an unusable file, or a lack of memory, as an ``InputError``."""
    try:
        yield
    except OSError as error:
        cause = f"{error.filename or 'A file'}: {error.strerror or error}."
        raise InputError(cause, "check the path, its rights and the disk") from error
    except MemoryError as error:
        cause = "There is not enough memory for these images."
        raise InputError(cause, "close other programs", "crop the images") from error
