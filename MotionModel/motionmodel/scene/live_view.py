"""The live feed in the views: each plane's newest frame with the targets on it, and one target's recent motion."""

from collections import deque
from collections.abc import Sequence

import numpy as np

from motionmodel.imaging import Grid, Roi, Volume, figures
from motionmodel.imaging.figures import BLUE, GREEN, ORANGE, RED, Chart, Curve, Outline, Picture, Showing, Strokes
from motionmodel.live.answers import LiveAnswer
from motionmodel.scene.display.figure_views import FigureViews
from motionmodel.scene.session import Session

_SHOWN_S = 20.0
_MOST_PLANES = 3
_AXES = {"Left": GREEN, "Posterior": ORANGE, "Superior": BLUE}


class LiveView:
    """``latest`` is the newest answer. While it is invalid, no position is drawn.

    Set ``rois`` to the tracked regions, where they are known, to have them outlined.
    """

    def __init__(self, session: Session) -> None:
        self._session, self.figure_views = session, FigureViews("Live")
        self._hid_motion = False
        self.forget()

    def forget(self) -> None:
        self.latest: LiveAnswer | None = None
        self.labels: tuple[str, ...] = ()
        self.rois: Sequence[Roi] = ()
        self._frames: list[Volume] = []
        self._recent: deque[tuple[float, np.ndarray | None]] = deque()

    def take(self, answer: LiveAnswer, now_s: float) -> None:
        """``now_s`` is on any steady clock."""
        self.latest = answer
        if answer.valid and answer.labels != self.labels:
            self.labels = answer.labels
            self._recent.clear()
        if (image := answer.image) is not None:
            same = [n for n, frame in enumerate(self._frames) if abs(frame.grid.normal @ image.grid.normal) > 0.9]
            place = same[0] if same else min(len(self._frames), _MOST_PLANES - 1)
            self._frames[place : place + 1] = [image]
        self._recent.append((now_s, answer.positions if answer.valid else None))
        while self._recent[0][0] < now_s - _SHOWN_S:
            self._recent.popleft()

    def show(self, target: int) -> None:
        if not self._frames or (answer := self.latest) is None:
            return
        session = self._session
        if not self.figure_views.is_shown:
            # A recorded result and its annotations would otherwise be drawn over the live frames.
            self._hid_motion, session.settings.showing_motion = session.showing_motion, False
            if session.playback is not None:
                session.playback.hide()
            session.annotator.show_those_of(None)
        pictures = [Picture("Live", frame, None, self._drawings(answer, frame.grid, target)) for frame in self._frames]
        self.figure_views.show(Showing(pictures, self._chart(target), {}), insist=False)

    def hide(self) -> None:
        """Give the views back."""
        if self.figure_views.is_shown:
            self.figure_views.clear()
            self._session.show_motion() if self._hid_motion else self._session.choose()

    def _drawings(self, answer: LiveAnswer, plane: Grid, target: int) -> list[Outline | Strokes]:
        if not answer.valid:
            corners = plane.corners[[0, 2, 6, 4]]
            return [Strokes("", RED, np.stack([corners, np.roll(corners, 1, axis=0)], axis=1), 6)]
        position, radius = answer.positions[target], answer.radii95_mm[target]
        # A cross is drawn where a target is as seen through the plane, so far-off ones would mislead.
        near = plane.contains(answer.positions, 10.0) & (np.arange(len(answer.positions)) != target)
        chosen = np.concatenate([figures.crosses(position, plane, 4.0), figures.circle(position, radius, plane)])
        drawings: list[Outline | Strokes] = [
            Strokes("", BLUE, figures.crosses(answer.positions[near], plane, 4.0)),
            Strokes("", ORANGE, chosen),
        ]
        for roi, centre in zip(self.rois, answer.positions[len(answer.positions) - len(self.rois) :], strict=False):
            drawings.append(figures.outline("", GREEN, roi, plane, plane.points() - (centre - roi.centroid)))
        return drawings

    def _chart(self, target: int) -> Chart:
        times = np.array([time for time, _ in self._recent]) - self._recent[-1][0]
        shifts = np.array([np.full(3, np.nan) if at is None else at[target] for _, at in self._recent])
        valid = ~np.isnan(shifts[:, 0])
        shifts -= shifts[valid].mean(axis=0) if valid.any() else 0
        reach = 5 * np.ceil(np.abs(shifts[valid]).max(initial=5) / 5 + 0.2)
        curves = [Curve(*look, times, y) for look, y in zip(_AXES.items(), shifts.T, strict=True) if valid.any()]
        curves.append(Curve("Invalid", RED, times[~valid], np.full((~valid).sum(), -0.9 * reach), "crosses"))
        title = self.labels[target] if self.labels else "No position yet"
        # The room on the right is for the legend.
        return Chart(title, "Time (s)", "From the mean (mm)", (-_SHOWN_S, 4.0), (-reach, reach), curves)
