"""3D from one slice."""

from __future__ import annotations

import numpy as np

from motionmodel.imaging import Frame, Landmarks, figures
from motionmodel.imaging.figures import BLUE, GREEN, GREY, ORANGE, Chart, Curve, Picture, Showing, Strokes, outline
from motionmodel.lessons.lesson import Lesson, QuizAnswer, Slider, nearest
from motionmodel.lessons.patient import MRI_WINDOW, PERIOD_S, in_cycle, region, scanner
from motionmodel.motion import MotionState, Targets
from motionmodel.phantom import Breath
from motionmodel.translation import tr as _

_OFFSETS_MM = np.arange(-40.0, 81.0, 10.0)
_POINTS_PER_OFFSET = 30
_FAR_MM = 60.0
_NEAR, _FAR = nearest(0, _OFFSETS_MM), nearest(_FAR_MM, _OFFSETS_MM)
_ROWS_AT_THE_TOP = 16


class OneSliceLesson(Lesson):
    title = _("3D from one slice")
    introduction = _(
        "A scanner can film one slice several times a second, but not a volume. The tracker bends a 3D "
        "model, made from one earlier breath, until it matches that slice. Everything else in the volume is "
        "a prediction."
    )
    steps = (
        _("Press Play. The tracker sees only the first view. The second is its prediction from the front."),
        _("Breathe twice as deeply as the model ever saw."),
        _("Change the way of breathing, and add drift. Where does the error grow: in the slice, or away from it?"),
    )
    controls = (
        Slider(
            "percent", _("Point in the breath"), 0, 100, 2, 0, "%", _("Inhale is 0%, and exhale 50%."), 100 / PERIOD_S
        ),
        Slider(
            "depth", _("Depth of breath"), 0.5, 2, 0.1, 1.3, "×", _("1 is the breath that the model was made from.")
        ),
        Slider("chest", _("Belly to chest"), -1, 1, 0.1, 0, "", _("The model saw 0. At 1 the chest does the work.")),
        Slider("drift_mm", _("Drift"), -8, 8, 1, 0, "mm", _("How far the organs have settled towards the head.")),
    )
    question = _(
        "The patient takes a breath 1.5 times as deep as the model saw, and more with the chest. How wrong "
        "is the prediction in the liver, {far_mm:g} mm away from the slice?"
    ).format(far_mm=_FAR_MM)
    options = (_("About 1 to 2 mm"), _("About 6 mm"), _("About as far as it has moved"))

    def __init__(self) -> None:
        self._scanner = room = scanner()
        self._liver = region(room.patient, "liver")
        front = room.cut("coronal", room.patient.tumour.centroid - (0, 12, 0), 1.5)
        # What comes down from above the model's volume cannot be predicted.
        self._front = front.cropped((0, _ROWS_AT_THE_TOP, 0), np.subtract(front.size, (0, _ROWS_AT_THE_TOP, 0)))
        self._points = self._points_in_liver()
        self._targets = Targets(room.model, Landmarks(tuple(map(str, range(len(self._points)))), self._points))

    def _points_in_liver(self) -> np.ndarray:
        """Equally many at each of the offsets from the slice, well inside both the liver and the model."""
        room, rng, points = self._scanner, np.random.default_rng(0), []
        around = np.concatenate([np.eye(3), -np.eye(3)]) * 6
        for offset in _OFFSETS_MM:
            lattice = room.cut("sagittal", np.add(room.plane.centre, (offset, 0, 0)), 4.0).points().reshape(-1, 3)
            inside = (self._liver.mask.sample(lattice[:, None] + around) > 0.5).all(axis=1)
            points.append(rng.choice(lattice[inside & room.box.contains(lattice - (0, 0, 40))], _POINTS_PER_OFFSET))
        return np.concatenate(points)

    def _track(self, breath: Breath) -> tuple[Frame, MotionState, np.ndarray]:
        """The frame, its state, and at each offset the mean true motion, error and 95% radius."""
        room = self._scanner
        frame = Frame(room.patient.image(room.plane, breath), 0.0)
        state = room.estimator().estimate(frame)
        positions, radii, _ = self._targets.locate([state])
        truth = room.patient.move(self._points, breath)
        lengths = [*np.linalg.norm([truth - self._points, truth - positions[0]], axis=-1), radii[0]]
        return frame, state, np.reshape(lengths, (3, len(_OFFSETS_MM), -1)).mean(axis=-1)

    def show(self, percent: float, depth: float, chest: float, drift_mm: float) -> Showing:
        room, front, even = self._scanner, self._front, in_cycle(percent, depth, chest)
        breath = Breath(even.depth, even.hysteresis, drift_mm, chest)
        frame, state, (motion, error, radius) = self._track(breath)
        dvf, pixels = room.model.field(state), front.points()
        true = outline(_("True liver"), GREEN, self._liver, front, room.patient.unmove(pixels, breath), 4)
        predicted = outline(_("Predicted liver"), ORANGE, self._liver, front, dvf.map(pixels))
        slice_line = Strokes(_("The filmed slice"), BLUE, figures.across(front, 0, room.plane.centre[0]), 1.5)
        curves = [
            Curve(_("True motion"), GREEN, _OFFSETS_MM, motion),
            Curve(_("Stated 95% radius"), GREY, _OFFSETS_MM, radius, "dashes"),
            Curve(_("Error of the prediction"), ORANGE, _OFFSETS_MM, error),
        ]
        synthetic = dvf.pull(room.model.reference, front)
        return Showing(
            [
                Picture(_("Filmed"), frame.image, MRI_WINDOW),
                Picture(_("Synthetic"), synthetic, MRI_WINDOW, [slice_line, true, predicted]),
                Picture(_("Truth"), room.patient.image(front, breath, 0.01), MRI_WINDOW, [slice_line, true]),
            ],
            Chart(_("Across the liver"), _("Left of the filmed slice (mm)"), "mm", (-40, 80), (0, 40), curves, 0.0),
            {
                _("The liver has moved"): f"{motion.mean():.1f} mm",
                _("Error in the slice"): f"{error[_NEAR]:.1f} mm",
                _("Error {far_mm:g} mm from it").format(far_mm=_FAR_MM): f"{error[_FAR]:.1f} mm",
            },
        )

    def answer(self) -> QuizAnswer:
        motion, error, _radius = self._track(Breath(1.5, chest=0.7))[2]
        return QuizAnswer(
            nearest(error[_FAR], [1.5, 6, motion[_FAR]]),
            _(
                "There the liver has moved {motion:.1f} mm, and the prediction is {error:.1f} mm off; in the slice "
                "it is {near:.1f} mm off. Organs move together, so one slice says much about the rest. A real "
                "model also carries the errors of its registration, which this one is spared."
            ).format(motion=motion[_FAR], error=error[_FAR], near=error[_NEAR]),
        )
