"""A network's predictions of one cine before and after it was personalised, as figures for the views."""

from collections.abc import Sequence

import numpy as np

from motionmodel.imaging import BackwardField, Series, Volume
from motionmodel.imaging.body import tissue_mask
from motionmodel.imaging.figures import BLUE, GREY, ORANGE, Chart, Curve, Picture, Showing
from motionmodel.motion import TrackedMotion
from motionmodel.motion.future import change_between
from motionmodel.progress import Progress, silent
from motionmodel.scene.display.comparison import compared
from motionmodel.scene.inputs import slices_of
from motionmodel.translation import tr as _

LOOKS = {
    "difference": _("Acquired minus predicted"),
    "checkerboard": _("Checkerboard"),
    "predicted": _("Predicted (synthetic)"),
}

_CAPTIONS = {"difference": _("acquired − synthetic"), "checkerboard": _("half synthetic"), "predicted": _("synthetic")}
_BREATH_S = 4.0
_POINT_SPACING_MM = 10.0
_RIGHT_OF_MIDDLE = 0.15


def cine_through(phases: Series) -> Series:
    """A sagittal cine through the right side of a 4D image. Phases with no times are played as two 4 s breaths."""
    grid = phases.images[0].grid
    cut = slices_of(phases, grid.centre - (_RIGHT_OF_MIDDLE * np.ptp(grid.corners[:, 0]), 0, 0))
    if cut.times_s is not None:
        return Series(cut.images, cut.times_s)
    return Series([*cut.images] * 2, _BREATH_S / len(cut) * np.arange(2 * len(cut)))


class BeforeAfter:
    """``results`` are those of the default method, the original weights and the personalised ones. Needs no scene.

    Attributes:
        frames: Those of the cine that were predicted, ``horizon_ms`` before.
        distances_mm: (3, frames) the mean distance from the default method's motion, over the tissue in the frame and
            within its plane: for no motion, before and after.
    """

    def __init__(
        self, cine: Series, results: Sequence[TrackedMotion], horizon_ms: float = 0.0, progress: Progress = silent
    ) -> None:
        self._cine, (measured, *self._networks), self._horizon_ms = cine, results, horizon_ms
        self._times_s = measured.states.times_s
        self._lead = min(int(np.abs(self._times_s - horizon_ms / 1000).argmin()), len(cine) - 1)
        self.frames = range(self._lead, len(cine))
        self._window = tuple(np.percentile(cine.images[0].data, (1, 99)).tolist())
        distances = []
        for frame in self.frames:
            progress(_("Comparing"), frame / len(cine))
            image, state = cine.images[frame], measured.state(frame)
            points = image.grid.with_spacing(_POINT_SPACING_MM).points().reshape(-1, 3)
            tissue = tissue_mask(image).sample(points) > 0.5
            points = points[tissue | ~tissue.any()]
            at_rest = (points - state.setup[:3, 3]) @ state.setup[:3, :3]
            origins = [at_rest, *(self._field(result, frame).map(points) for result in self._networks)]
            misses = np.cross(np.array(origins) - measured.model.field(state).map(points), image.grid.normal)
            distances.append(np.linalg.norm(misses, axis=-1).mean(axis=1))
        self.distances_mm = np.transpose(distances)

    @property
    def description(self) -> str:
        ahead = _(", {horizon_ms:g} ms ahead").format(horizon_ms=self._horizon_ms) if self._horizon_ms else ""
        return _("{count} frames{ahead}. A perfect difference is flat grey.").format(
            ahead=ahead, count=len(self.frames)
        )

    def _field(self, result: TrackedMotion, frame: int) -> BackwardField:
        return result.model.field(result.state(frame - self._lead, self._horizon_ms))

    def showing(self, number: int, look: str) -> Showing:
        """``frames[number]``, with each prediction in one of ``LOOKS``."""
        frame, (low, high) = self.frames[number], self._window
        acquired = self._cine.images[frame]
        pictures = [Picture(_("Acquired"), acquired, (low, high))]
        window = ((low - high) / 2, (high - low) / 2) if look == "difference" else (low, high)
        for when, result in zip((_("Before"), _("After")), self._networks, strict=True):
            name = f"{when}: {_CAPTIONS[look]}"
            source, field, seen = result.model.reference, self._field(result, frame), frame - self._lead
            if not result.model.is_3d:
                source = self._cine.images[seen]
                field = change_between(result.model, result.state(seen), result.state(seen, self._horizon_ms))
            predicted = field.pull(source, acquired.grid, outside=np.nan).data
            if look == "predicted":
                pictures.append(Picture(name, Volume(np.nan_to_num(predicted), acquired.grid)))
            else:
                pictures.append(Picture(name, compared(acquired, predicted, look), window))
        times_s, names = self._times_s[self.frames], (_("No motion"), _("Before"), _("After"))
        curves = [
            Curve(name, colour, times_s, distances, "dashes" if colour == GREY else "line")
            for name, colour, distances in zip(names, (GREY, BLUE, ORANGE), self.distances_mm, strict=True)
        ]
        ranges = (times_s[0], max(times_s[-1], times_s[0] + 1)), (0.0, 1.3 * self.distances_mm.max() + 0.1)
        title = _("Distance from the default method's motion, in this plane")
        return Showing(pictures, Chart(title, _("Time (s)"), _("Mean (mm)"), *ranges, curves, self._times_s[frame]), {})
