"""How organs breathe."""

from __future__ import annotations

import functools

import numpy as np
from scipy import ndimage

from motionmodel.imaging import Grid, Roi, Volume, figures
from motionmodel.imaging.figures import BLUE, GREEN, GREY, ORANGE, PURPLE, Chart, Curve, Picture, Showing, outline
from motionmodel.lessons.lesson import Lesson, QuizAnswer, Slider, nearest
from motionmodel.lessons.patient import MRI_WINDOW, PERIOD_S, in_cycle, liver_patient, region
from motionmodel.phantom import Breath
from motionmodel.translation import tr as _

_PERCENTS = np.arange(0, 101, 5)
_ARROW_SPACING_MM = 22.0
_SOLIDS = {
    "lungs": ((0.6, 0.8, 1.0), 0.35),
    "liver": ((0.8, 0.45, 0.35), 0.5),
    "kidneys": (PURPLE, 1.0),
    "tumour": (GREEN, 1.0),
}
_COLOURS = {
    _("Liver tumour"): GREEN,
    _("Kidney"): PURPLE,
    _("Upper lung"): BLUE,
    _("Skin of the belly"): ORANGE,
    _("Spine"): GREY,
}


class OrgansLesson(Lesson):
    title = _("How organs breathe")
    introduction = _(
        "The diaphragm is a piston. As it descends, the lungs stretch, and the liver and kidneys slide down "
        "along a body wall that hardly moves. Nothing here is estimated: this is the phantom's true motion."
    )
    steps = (
        _("Press Play. Find where long arrows end abruptly: there the organs slide."),
        _("Deepen the breath, and see which curves grow."),
        _("Shift the effort to the chest. Does the skin still say how far the tumour has gone?"),
    )
    controls = (
        Slider(
            "percent", _("Point in the breath"), 0, 100, 2, 0, "%", _("Inhale is 0%, and exhale 50%."), 100 / PERIOD_S
        ),
        Slider("dome_mm", _("Diaphragm's descent"), 5, 35, 1, 16, "mm", _("How far the right dome goes down.")),
        Slider(
            "chest", _("Belly to chest"), -1, 1, 0.1, 0, "", _("-1 is breathing with the belly, and 1 with the chest.")
        ),
    )
    question = _("A marker on the belly is often used to follow breathing. How far does this patient's tumour move?")
    options = (_("About as far as the marker"), _("About twice as far"), _("Five times as far, or more"))

    def __init__(self) -> None:
        self._patient = patient = liver_patient()
        self._planes = [patient.plane(name, 2.0, 2.0) for name in ("sagittal", "coronal")]
        self._body, liver = region(patient, "body"), region(patient, "liver")
        self._solids = {organ: self._solid(organ) for organ in _SOLIDS}
        self._places = self._find_places()
        self._distances = functools.lru_cache(8)(self._travelled)
        self._at_exhale = [
            outline(_("Liver and tumour at exhale"), BLUE, liver, plane, plane.points()) for plane in self._planes
        ]

    def _solid(self, organ: str) -> Roi:
        """An organ drawn a little in from its surface, so that none of it is caught in the wall."""
        if organ == "tumour":
            return self._patient.tumour
        mask = region(self._patient, organ).mask
        coarse = Grid.build(mask.data[::2, ::2, ::2].shape[::-1], 2 * mask.grid.spacing, mask.grid.origin)
        inside = ndimage.gaussian_filter(mask.data[::2, ::2, ::2], 1.2, output=np.float32) > 0.62
        return Roi(organ.capitalize(), Volume(inside.view(np.uint8), coarse))

    def _find_places(self) -> np.ndarray:
        patient = self._patient
        kidneys, lungs = self._solids["kidneys"].points(), self._solids["lungs"].points()
        kidney = kidneys[kidneys[:, 0] < 0].mean(axis=0)
        lung = lungs[(lungs[:, 0] < 0) & (lungs[:, 2] > np.percentile(lungs[:, 2], 90))].mean(axis=0)
        midline = np.linspace((0, -200, kidney[2]), (0, 0, kidney[2]), 201)
        skin = midline[(self._body.mask.sample(midline, outside=0) > 0.5).argmax()]
        return np.array([patient.tumour.centroid, kidney, lung, skin, patient.landmarks.points[-3]])

    def _travelled(self, dome_mm: float, chest: float) -> np.ndarray:
        """(percents, places): the distance of each place from where it is at exhale."""
        moved = [self._patient.move(self._places, self._breath(p, dome_mm, chest)) for p in _PERCENTS.tolist()]
        return np.linalg.norm(moved - self._places, axis=-1)

    def _breath(self, percent: float, dome_mm: float, chest: float) -> Breath:
        return in_cycle(percent, dome_mm / self._patient.motion.amplitude_mm, chest)

    def _picture(self, number: int, breath: Breath) -> Picture:
        plane = self._planes[number]
        starts = plane.with_spacing(_ARROW_SPACING_MM).points().reshape(-1, 3)
        starts = starts[self._body.mask.sample(starts) > 0.5]
        lines = figures.arrows(starts, self._patient.move(starts, breath), plane)
        drawings = (self._at_exhale[number], figures.Strokes(_("Motion since exhale"), ORANGE, lines))
        title = (_("From the side"), _("From the front"))[number]
        return Picture(title, self._patient.image(plane, breath, 0.01), MRI_WINDOW, drawings)

    def show(self, percent: float, dome_mm: float, chest: float) -> Showing:
        breath, distances = self._breath(percent, dome_mm, chest), self._distances(dome_mm, chest)
        curves = [Curve(*look, _PERCENTS, y) for look, y in zip(_COLOURS.items(), distances.T, strict=True)]
        move = functools.partial(self._patient.move, breath=breath)
        return Showing(
            [self._picture(number, breath) for number in range(2)],
            Chart(
                _("One breath"), _("Point in the breath (%)"), _("From exhale (mm)"), (0, 100), (0, 40), curves, percent
            ),
            {
                _("{name} moves").format(name=name): f"{most:.1f} mm"
                for name, most in zip(_COLOURS, distances.max(axis=0), strict=True)
            },
            [figures.Solid(self._solids[organ], *look, move) for organ, look in _SOLIDS.items()],
        )

    def answer(self) -> QuizAnswer:
        (tumour, skin), belly, chest = (self._distances(16, c).max(axis=0)[[0, 3]] for c in (0, -1, 1))
        return QuizAnswer(
            nearest(np.log(tumour / skin), np.log([1, 2, 5])),
            _(
                "In a usual breath the tumour moves {tumour:.1f} mm and the skin {skin:.1f} mm, a ratio of "
                "{ratio:.1f}. The ratio is {belly:.1f} when this patient breathes with the belly, and {chest:.1f} "
                "with the chest. A marker tells when the tumour moves, but not how far."
            ).format(
                tumour=tumour, skin=skin, ratio=tumour / skin, belly=belly[0] / belly[1], chest=chest[0] / chest[1]
            ),
        )
