"""Uncertainty and failure."""

from __future__ import annotations

import functools
from dataclasses import dataclass, replace

import numpy as np

from motionmodel.imaging import Frame, Landmarks, Volume, figures
from motionmodel.imaging.figures import GREEN, GREY, ORANGE, RED, Chart, Curve, Picture, Showing, Strokes
from motionmodel.lessons.lesson import Lesson, QuizAnswer, Slider, nearest
from motionmodel.lessons.patient import MRI_WINDOW, close_up, free_breathing, scanner
from motionmodel.motion import Targets
from motionmodel.phantom import Patient
from motionmodel.phantom.patient import CINE_NOISE
from motionmodel.translation import tr as _

_TIMES_S = 0.4 * np.arange(21)
_MISHAP_S = (3.0, 5.4)
_SPOILT = (_MISHAP_S[0] < _TIMES_S) & (_MISHAP_S[1] > _TIMES_S)
_MOST_SHOWN_MM = 25.0
_MOTION_MM = 15.0


@dataclass(frozen=True, eq=False)
class _Run:
    """For each frame: who was filmed, the image, the tumour's tracked and true position, and the tracker's verdict."""

    patients: list[Patient]
    images: list[Volume]
    positions: np.ndarray
    truth: np.ndarray
    radii: np.ndarray
    ok: np.ndarray

    @property
    def errors(self) -> np.ndarray:
        return np.linalg.norm(self.positions - self.truth, axis=1)

    @property
    def unnoticed(self) -> int:
        """How many frames were trusted, with the truth outside their radius."""
        return int((self.ok & (self.errors > self.radii))[_SPOILT].sum())


class FailureLesson(Lesson):
    title = _("Uncertainty and failure")
    introduction = _(
        "With each position the tracker states a radius that should hold the truth 95% of the time, and "
        "whether it trusts the frame. Here something goes wrong from {start:g} to {end:g} s. You "
        "choose what."
    ).format(start=_MISHAP_S[0], end=_MISHAP_S[1])
    steps = (
        _("Add noise until the tracker gives up. What happens to the circle?"),
        _("Reset, and try each of the other mishaps, first a little and then a lot."),
        _("Look for a green cross outside the circle, in a frame that is trusted."),
    )
    controls = (
        Slider("time_s", _("Time"), 0, 8, 0.4, 4.8, "s", per_second=1.0),
        Slider("noise", _("Noise"), 1, 30, 1, 1, "×", _("1 is the noise of an ordinary cine.")),
        Slider(
            "lost_percent", _("Signal lost"), 0, 100, 10, 0, "%", _("As when a coil fails, from the front backwards.")
        ),
        Slider(
            "slide_mm", _("Sideways slide"), 0, 10, 1, 0, "mm", _("The patient shifts left, through the filmed slice.")
        ),
        Slider("delay_ms", _("Hidden delay"), 0, 1000, 100, 0, "ms", _("Frames are older than their timestamps say.")),
    )
    question = _("Which of these does the tracker miss, so that it trusts a position that is outside its own radius?")
    options = (_("Twenty times the noise"), _("The loss of 70% of the image"), _("A hidden delay of 600 ms"))

    def __init__(self) -> None:
        self._scanner = room = scanner()
        self._breaths = free_breathing(_TIMES_S, room.patient, _MOTION_MM)
        self._close_ups = [close_up(room.patient, name, (60, 75), 0.6) for name in ("sagittal", "coronal")]
        self._clean = [room.patient.image(room.plane, breath, seed=n) for n, breath in enumerate(self._breaths)]
        self._run = functools.lru_cache(8)(self._track)

    def _track(self, noise: float, lost_percent: float, slide_mm: float, delay_ms: float) -> _Run:
        room, images = self._scanner, list(self._clean)
        patients: list[Patient] = [room.patient.with_setup((slide_mm * spoilt, 0, 0)) for spoilt in _SPOILT]
        kept = np.arange(room.plane.size[0]) >= lost_percent / 100 * room.plane.size[0]
        filmed = free_breathing(_TIMES_S - delay_ms / 1000 * _SPOILT, room.patient, _MOTION_MM)
        for n in np.flatnonzero(_SPOILT).tolist():
            image = patients[n].image(room.plane, filmed[n], noise * CINE_NOISE, n)
            images[n] = replace(image, data=image.data * kept)
        estimator = room.estimator()
        states = [estimator.estimate(Frame(*each)) for each in zip(images, _TIMES_S.tolist(), strict=True)]
        positions, radii, _statuses = Targets(estimator.model, Landmarks(), [room.patient.tumour]).locate(states)
        rest = room.patient.tumour.centroid
        truth = [patient.move(rest, breath) for patient, breath in zip(patients, self._breaths, strict=True)]
        ok = np.array([state.ok for state in states])
        return _Run(patients, images, positions[:, 0], np.array(truth), radii[:, 0], ok)

    def show(self, time_s: float, noise: float, lost_percent: float, slide_mm: float, delay_ms: float) -> Showing:
        run, now = self._run(noise, lost_percent, slide_mm, delay_ms), nearest(time_s, _TIMES_S)
        errors, radii, ok, position = run.errors, run.radii, run.ok, run.positions[now]
        pictures = [Picture(_("Filmed"), run.images[now], MRI_WINDOW)]
        for title, plane in zip((_("True side"), _("True front")), self._close_ups, strict=True):
            stated = np.concatenate(
                [figures.circle(position, radii[now], plane), figures.crosses(position, plane, 0.6)]
            )
            drawings = [
                Strokes(_("True centre"), GREEN, figures.crosses(run.truth[now], plane)),
                Strokes(_("Stated position and 95% radius"), ORANGE, stated),
            ]
            pictures.append(Picture(title, run.patients[now].image(plane, self._breaths[now], 0), MRI_WINDOW, drawings))
        curves = [
            Curve(_("Stated 95% radius"), ORANGE, _TIMES_S, radii),
            Curve(_("True error"), GREEN, _TIMES_S, errors),
            Curve(_("Untrusted frame"), RED, _TIMES_S[~ok], errors[~ok], "crosses"),
            *(Curve("", GREY, (edge, edge), (0, _MOST_SHOWN_MM), "dashes") for edge in _MISHAP_S),
        ]
        return Showing(
            pictures,
            Chart(_("Is the tracker honest?"), _("Time (s)"), "mm", (0, 8), (0, _MOST_SHOWN_MM), curves, time_s),
            {
                _("This frame"): _("{verdict}, {error:.1f} mm off, radius {radius:.1f} mm").format(
                    verdict=_("trusted") if ok[now] else _("UNTRUSTED"), error=errors[now], radius=radii[now]
                ),
                _("Untrusted frames"): _("{count} of {total} in the mishap").format(
                    count=(~ok[_SPOILT]).sum(), total=_SPOILT.sum()
                ),
                _("Wrong, yet trusted"): f"{run.unnoticed} of {_SPOILT.sum()}",
            },
        )

    def answer(self) -> QuizAnswer:
        runs = [self._run(*mishap) for mishap in ((20, 0, 0, 0), (1, 70, 0, 0), (1, 0, 0, 600))]
        counts = [
            _("\n{option}: {count} caught, {unnoticed} missed.").format(
                option=option, count=(~run.ok[_SPOILT]).sum(), unnoticed=run.unnoticed
            )
            for option, run in zip(self.options, runs, strict=True)
        ]
        return QuizAnswer(
            int(np.argmax([run.unnoticed for run in runs])),
            _(
                "Of the {count} frames in the mishap:{counts}\nA spoilt image stops matching the model, which the "
                "tracker notices. A late image is a perfect picture of the wrong moment. The radius covers only the "
                "errors that the model knows of, so a system's delay has to be measured."
            ).format(count=_SPOILT.sum(), counts="".join(counts)),
        )
