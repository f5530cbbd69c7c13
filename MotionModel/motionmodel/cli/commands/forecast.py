from pathlib import Path
from typing import Annotated

import typer

from motionmodel.cli import options
from motionmodel.cli.options import option
from motionmodel.cli.reporting import progress_display, say


def command(
    trace: Annotated[Path, typer.Argument(help="A table with a time column and value columns.")],
    horizon: Annotated[list[float], option(None, "MS", "How far ahead, up to 1000 ms. Repeat it for several.")],
    out: Annotated[Path, option(None, "FILE.csv", "The table to write.")],
    time_unit: options.TimeUnit = None,
    interval: options.Interval = None,
    overwrite: options.Overwrite = False,
) -> None:
    """Forecast a breathing trace, each row from the rows up to it."""
    from motionmodel.workflows import ForecastRequest, forecast

    options.check_horizons(horizon)
    with progress_display() as progress:
        result = forecast(ForecastRequest(trace, out, tuple(horizon), time_unit, interval, overwrite), progress)
    for note in result.notes:
        say(note)
    say(f"Forecast {result.rows} rows into {out}.")
