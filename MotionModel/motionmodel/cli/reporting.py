"""What a running command tells its user: a bar in a terminal, or lines in a log."""

import sys
from collections.abc import Iterator
from contextlib import contextmanager

from motionmodel.progress import Progress
from motionmodel.workflows.running import throttled

_LOG_PERIOD_S = 5.0


def say(message: str) -> None:
    """Tell the user a result."""
    print(message, flush=True)


@contextmanager
def progress_display() -> Iterator[Progress]:
    """A progress callback that suits where the output goes."""
    if not sys.stderr.isatty():
        yield throttled(lambda stage, done: print(f"{stage}: {done:.0%}", file=sys.stderr), _LOG_PERIOD_S)
    else:
        from rich.console import Console
        from rich.progress import Progress as Bar

        with Bar(console=Console(stderr=True), transient=True) as bar:
            task = bar.add_task("Starting", total=1.0)
            yield lambda stage, done: bar.update(task, description=stage, completed=done)
