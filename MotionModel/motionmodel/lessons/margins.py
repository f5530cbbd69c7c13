"""Margins, and which errors they pay for."""

from __future__ import annotations

import functools
from dataclasses import replace

import numpy as np

from motionmodel.clinical.margins import Option, Recipe, at_mid_position, ptv
from motionmodel.clinical.target_motion import TargetMotion
from motionmodel.imaging.figures import BLUE, GREEN, ORANGE, PURPLE, Chart, Curve, Outline, Picture, Showing
from motionmodel.imaging.shapes import Shape
from motionmodel.lessons.lesson import Lesson, QuizAnswer, Slider
from motionmodel.lessons.patient import CT_WINDOW, close_up, free_breathing, lung_patient, section, tumour_shifts
from motionmodel.phantom import Breath
from motionmodel.translation import tr as _

_TIMES_S = np.arange(0.0, 40.01, 0.2)
_PATIENTS = 30
_MOST_FRACTIONS = 35
_EXTRA_MM = np.linspace(0, 6, 13)
_KINDS = {_("Systematic error"): PURPLE, _("Random error"): BLUE, _("Breathing"): GREEN}


class MarginsLesson(Lesson):
    title = _("Margins")
    introduction = _(
        "A systematic error shifts the dose in every fraction. Random errors, and breathing, only blur it. "
        "Van Herk's margin, 2.5 Σ + β (√(σ² + σp²) − σp), gives 90% of patients 95% of the dose throughout "
        "the target. The tumour is planned at its mean position."
    )
    steps = (
        _("Raise Σ by 2 mm, reset, and raise σ by as much. Compare the margins."),
        _("Go down to 3 fractions. Random errors no longer average out, so part of σ acts as Σ."),
        _("Sharpen the penumbra to 3.2 mm, as in the liver, and raise the motion."),
    )
    controls = (
        Slider(
            "systematic_mm",
            _("Systematic error Σ"),
            0,
            5,
            0.25,
            2,
            "mm",
            _("The SD, over patients, of the mean error."),
        ),
        Slider("random_mm", _("Random error σ"), 0, 6, 0.25, 2, "mm", _("The SD from one fraction to the next.")),
        Slider("motion_mm", _("Tumour's motion"), 1, 25, 1, 10, "mm", _("Towards the feet, in a usual breath.")),
        Slider("fractions", _("Fractions"), 1, _MOST_FRACTIONS, 1, 30),
        Slider(
            "penumbra_mm", _("Penumbra σp"), 2, 8, 0.2, 6.4, "mm", _("About 3.2 mm in soft tissue, and 6.4 in lung.")
        ),
    )
    question = _("From where the sliders start, which of these widens the head-to-foot margin most?")
    options = (_("2 mm more systematic error"), _("2 mm more random error"), _("5 mm more breathing motion"))

    def __init__(self) -> None:
        self._patient = lung_patient()
        self._plane = close_up(self._patient, "sagittal", (70, 90), 0.7, 5.0)
        self._tumour = Shape.of(self._patient.tumour)
        self._breathing = functools.lru_cache(8)(self._breathe)
        rng = np.random.default_rng(0)
        self._own, self._daily = rng.normal(size=(_PATIENTS, 3)), rng.normal(size=(_PATIENTS, _MOST_FRACTIONS, 3))

    def _breathe(self, motion_mm: float) -> tuple[Option, Breath]:
        """Treating at the mean position, and the mean breath."""
        breaths = free_breathing(_TIMES_S, self._patient, motion_mm)
        motion = TargetMotion.from_trace(_TIMES_S, tumour_shifts(self._patient, breaths))
        return at_mid_position(motion), Breath(float(np.mean([breath.depth for breath in breaths])))

    def show(
        self, systematic_mm: float, random_mm: float, motion_mm: float, fractions: float, penumbra_mm: float
    ) -> Showing:
        recipe = Recipe(systematic_mm, random_mm, int(fractions), penumbra_mm)
        option, breath = self._breathing(motion_mm)
        planned, margins = ptv(option, recipe, self._tumour), option.margins(recipe)
        tumour = section(self._tumour.shifted(np.asarray(option.aim)), self._plane)
        errors = systematic_mm * self._own[:, None] + random_mm * self._daily[:, : recipe.fractions]
        plan = Outline(_("PTV"), ORANGE, section(planned, self._plane), width=3)
        clouds = {
            _("The plan"): Outline(_("Tumour as planned"), GREEN, tumour),
            _("{patients} patients").format(patients=_PATIENTS): Outline(
                _("Each patient's mean"), PURPLE, tumour, errors.mean(axis=1), 1
            ),
            _("One patient"): Outline(_("Each fraction"), BLUE, tumour, errors[0], 1),
        }
        image = self._patient.image(self._plane, breath, 0.01)

        def margin(option: Option = option, **changes: float) -> float:
            return option.margins(replace(recipe, **changes))[2]  # type: ignore[arg-type]

        grown = (
            [margin(systematic_mm=systematic_mm + extra) for extra in _EXTRA_MM],
            [margin(random_mm=random_mm + extra) for extra in _EXTRA_MM],
            [margin(replace(option, random_mm=option.random_mm * (1 + extra / motion_mm))) for extra in _EXTRA_MM],
        )
        curves = [Curve(*look, _EXTRA_MM, y) for look, y in zip(_KINDS.items(), grown, strict=True)]
        return Showing(
            [Picture(title, image, CT_WINDOW, [cloud, plan]) for title, cloud in clouds.items()],
            Chart(_("The price of each error"), _("More of it (mm)"), _("S–I margin (mm)"), (0, 6), (0, 35), curves),
            {
                _("Margins"): "L–R {:.1f}, A–P {:.1f}, S–I {:.1f} mm".format(*margins),
                _("With breathing and fractions"): _("Σ {:.1f}, σ {:.1f} mm along S–I").format(
                    *(error[2] for error in option.errors(recipe))
                ),
                _("PTV"): _("{size:.0f} cm³, for a tumour of {tumour:.0f} cm³").format(
                    size=planned.size, tumour=self._tumour.size
                ),
            },
        )

    def answer(self) -> QuizAnswer:
        def margin(systematic_mm: float = 2, random_mm: float = 2, motion_mm: float = 10) -> float:
            return self._breathing(motion_mm)[0].margins(Recipe(systematic_mm, random_mm, 30, 6.4))[2]

        extra = np.array([margin(systematic_mm=4), margin(random_mm=4), margin(motion_mm=15)]) - margin()
        return QuizAnswer(
            int(extra.argmax()),
            _(
                "The margin starts at {:.1f} mm. The systematic error adds {:.1f} mm, the random error {:.1f} mm and "
                "the breathing {:.1f} mm. A shift moves the edge of the dose one for one, whereas a blur adds in "
                "quadrature to a penumbra that is already wide. So remove systematic errors first."
            ).format(margin(), *extra),
        )
