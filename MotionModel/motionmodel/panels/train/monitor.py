"""Learning curves as a worker reports them, and the time that is left."""

import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from itertools import groupby
from pathlib import Path

import numpy as np

from motionmodel.imaging.figures import BLUE, GREY, ORANGE, Chart, Curve
from motionmodel.training.curves import CURVES_FILE, Point, read_curves
from motionmodel.translation import tr as _
from motionmodel.workflows.messages import StageProgress

PLOTS = {"error": _("Held-out error (mm)"), "loss": _("Training and held-out loss")}

_LEAST_TIMED_S = 2.0


def saved_points(folder: Path) -> list[Point]:
    try:
        return read_curves(folder / CURVES_FILE)
    except (OSError, ValueError, TypeError):
        return []


def describe_time(seconds: float) -> str:
    if seconds < 55:
        return f"{5 * int(np.ceil(max(seconds, 1) / 5))} s"
    hours, minutes = divmod(round(seconds / 60), 60)
    return f"{hours} h {minutes} min" if hours else f"{minutes} min"


class Monitor:
    """``points`` belong to the model in ``folder``. ``on_point`` is told of each new one."""

    def __init__(self, on_point: Callable[[], None]) -> None:
        self._on_point = on_point
        self.folder: Path | None = None
        self.points: list[Point] = []
        self.time_left = ""
        self._first: tuple[float, float] | None = None

    @contextmanager
    def watching(self, folder: Path) -> Iterator[Callable[[object], None]]:
        """Gives the function to pass the worker's events to. ``folder`` may hold curves to carry on."""
        self.folder, self.points, self._first = folder, saved_points(folder), None
        self._on_point()
        try:
            yield self._hear
        finally:
            self.folder, self.time_left = None, ""

    def points_of(self, folder: Path) -> list[Point]:
        return self.points if folder == self.folder else saved_points(folder)

    def _hear(self, event: object) -> None:
        if isinstance(event, Point):
            self.points.append(event)
            self._on_point()
        elif isinstance(event, StageProgress) and event.stage == "Training":
            # Timed over this run alone: a resumed training may be on another device.
            now, done = time.monotonic(), event.done
            started, done_before = self._first = self._first or (now, done)
            if now - started > _LEAST_TIMED_S and done > done_before:
                self.time_left = _("About {time} left.").format(
                    time=describe_time((1 - done) * (now - started) / (done - done_before))
                )


def learning_chart(title: str, points: Sequence[Point], plot: str, steps: int = 1) -> Chart:
    """One of ``PLOTS``. Each stage has lines of its own, as each has its own loss; one with no field has no error."""
    if plot == "error" and points and all(point.error_mm is None for point in points):
        plot = "loss"
    lines = {"error_mm": (_("Held-out subjects"), ORANGE), "unmoved_mm": (_("No motion"), GREY)}
    if plot == "loss":
        lines = {"training_loss": (_("Training"), BLUE), "validation_loss": (_("Held-out subjects"), ORANGE)}
    curves: list[Curve] = []
    for column, (name, colour) in lines.items():
        known = [point for point in points if getattr(point, column) is not None]
        for number, (_name, stage) in enumerate(groupby(known, lambda point: point.stage)):
            x, y = np.transpose([(point.step, getattr(point, column)) for point in stage])
            curves.append(Curve("" if number else name, colour, x, y, "dashes" if colour == GREY else "line"))
            if colour == ORANGE:
                curves.append(Curve("", colour, x, y, "dots"))
    values = np.concatenate([[0.0], *(np.asarray(curve.y) for curve in curves)])
    low, span = values.min(), np.ptp(values) or 1.0
    x_range, y_range = (0, 1.02 * (points[-1].steps if points else steps)), (low, low + 1.2 * span)
    return Chart(
        title, _("Step"), _("Loss") if plot == "loss" else _("Mean error of the field (mm)"), x_range, y_range, curves
    )
