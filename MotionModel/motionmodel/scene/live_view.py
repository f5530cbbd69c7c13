"""The live feed in the views: each plane's newest frame with the targets on it, and one target's recent motion."""

from collections import deque
from collections.abc import Mapping, Sequence

import numpy as np

from motionmodel.imaging import Grid, Roi, Volume, figures
from motionmodel.imaging.figures import BLUE, GREEN, ORANGE, RED, Chart, Curve, Outline, Picture, Showing, Strokes
from motionmodel.live.answers import LiveAnswer
from motionmodel.scene.display.figure_views import FigureViews
from motionmodel.scene.session import Session
from motionmodel.translation import tr as _

_SHOWN_S = 20.0
_MOST_PLANES = 3
_AXES = {_("Left"): GREEN, _("Posterior"): ORANGE, _("Superior"): BLUE}


class LiveView:
    """``latest`` is the newest answer. A target that it has no position for is not drawn.

    Set ``rois`` to the tracked regions, where they are known, to have them outlined in their ``colours``.
    """

    def __init__(self, session: Session) -> None:
        self._session, self.figure_views = session, FigureViews("Live")
        self.forget()

    def forget(self) -> None:
        self.latest: LiveAnswer | None = None
        self.labels: tuple[str, ...] = ()
        self.rois: Sequence[Roi] = ()
        self.colours: Mapping[str, figures.Colour] = {}
        self._frames: list[Volume] = []
        self._recent: deque[tuple[float, np.ndarray | None]] = deque()

    def take(self, answer: LiveAnswer, now_s: float) -> None:
        """``now_s`` is on any steady clock."""
        self.latest = answer
        if len(answer.positions) and answer.labels != self.labels:
            self.labels = answer.labels
            self._recent.clear()
        if (image := answer.image) is not None:
            same = [n for n, frame in enumerate(self._frames) if abs(frame.grid.normal @ image.grid.normal) > 0.9]
            place = same[0] if same else min(len(self._frames), _MOST_PLANES - 1)
            self._frames[place : place + 1] = [image]
        self._recent.append((now_s, answer.positions if len(answer.positions) else None))
        while self._recent[0][0] < now_s - _SHOWN_S:
            self._recent.popleft()

    def show(self, target: int) -> None:
        if not self._frames or (answer := self.latest) is None:
            return
        session = self._session
        if not self.figure_views.is_shown:
            # A recorded result and its annotations would otherwise be drawn over the live frames.
            session.lend_views()
        pictures = [
            Picture(_("Live"), frame, None, self._drawings(answer, frame.grid, target)) for frame in self._frames
        ]
        self.figure_views.show(Showing(pictures, self._chart(target), {}), insist=False)

    def hide(self) -> None:
        """Give the views back."""
        if self.figure_views.is_shown:
            self.figure_views.clear()
            self._session.enter()

    def _drawings(self, answer: LiveAnswer, plane: Grid, target: int) -> list[Outline | Strokes]:
        if not len(answer.positions) or np.isnan(answer.positions[target, 0]):
            corners = plane.corners[[0, 2, 6, 4]]
            return [Strokes("", RED, np.stack([corners, np.roll(corners, 1, axis=0)], axis=1), 6)]
        position, radius = answer.positions[target], answer.radii95_mm[target]
        # A cross is drawn where a target is as seen through the plane, so far-off ones would mislead.
        near = plane.contains(np.nan_to_num(answer.positions, nan=1e6), 10.0) & (
            np.arange(len(answer.positions)) != target
        )
        chosen = np.concatenate([figures.crosses(position, plane, 4.0), figures.circle(position, radius, plane)])
        drawings: list[Outline | Strokes] = [
            Strokes("", BLUE, figures.crosses(answer.positions[near], plane, 4.0)),
            Strokes("", ORANGE, chosen),
        ]
        for roi, centre in zip(self.rois, answer.positions[len(answer.positions) - len(self.rois) :], strict=False):
            if not np.isnan(centre[0]):
                colour = self.colours.get(roi.name, GREEN)
                drawings.append(figures.outline("", colour, roi, plane, plane.points() - (centre - roi.centroid)))
        return drawings

    def _chart(self, target: int) -> Chart:
        times = np.array([time for time, _positions in self._recent]) - self._recent[-1][0]
        shifts = np.array([np.full(3, np.nan) if at is None else at[target] for _time, at in self._recent])
        valid = ~np.isnan(shifts[:, 0])
        shifts -= shifts[valid].mean(axis=0) if valid.any() else 0
        reach = 5 * np.ceil(np.abs(shifts[valid]).max(initial=5) / 5 + 0.2)
        curves = [Curve(*look, times, y) for look, y in zip(_AXES.items(), shifts.T, strict=True) if valid.any()]
        curves.append(Curve(_("Invalid"), RED, times[~valid], np.full((~valid).sum(), -0.9 * reach), "crosses"))
        title = self.labels[target] if self.labels else _("No position yet")
        # The room on the right is for the legend.
        return Chart(title, _("Time (s)"), _("From the mean (mm)"), (-_SHOWN_S, 4.0), (-reach, reach), curves)
