"""Latency and forecasting."""

from __future__ import annotations

import functools

import numpy as np
from scipy.interpolate import CubicSpline

from motionmodel.imaging.figures import BLUE, GREEN, ORANGE, Chart, Curve, Outline, Picture, Showing
from motionmodel.lessons.lesson import Lesson, QuizAnswer, Slider, nearest, rms
from motionmodel.lessons.patient import MRI_WINDOW, close_up, free_breathing, liver_patient, true_tumour, tumour_shifts
from motionmodel.phantom import EXHALE, Breath
from motionmodel.tracking.traces import forecast_trace
from motionmodel.translation import tr as _

_TIMES_S = np.arange(0.0, 60.01, 0.2)
_SHOWN_S = (40.0, 60.0)
_NOISE_MM = 0.15
_MOTION_MM = 15.0


class LatencyLesson(Lesson):
    title = _("Latency and forecasting")
    introduction = _(
        "Imaging, computing and moving the beam all take time, so a beam that aims at the last position seen "
        "aims at the past. The forecaster has watched this patient for {shown_s:g} s, and aims ahead."
    ).format(shown_s=_SHOWN_S[0])
    steps = (
        _("Press Play. When in the breath is the late beam furthest off?"),
        _("Raise the latency, then make the patient breathe faster."),
        _("Make the breathing irregular. Where in the breath does the forecast go wrong?"),
    )
    controls = (
        Slider("time_s", _("Time"), *_SHOWN_S, 0.2, 45.6, "s", per_second=1.0),
        Slider("latency_ms", _("Latency"), 0, 1000, 50, 400, "ms", _("From the tumour's motion to the beam's.")),
        Slider("period_s", _("Length of a breath"), 2.5, 6, 0.5, 4, "s"),
        Slider(
            "irregularity", _("Irregularity"), 0, 2.5, 0.25, 1, "×", _("At 1, breaths differ in depth by about 15%.")
        ),
    )
    question = _("At a latency of 400 ms and with ordinary breathing, how much of the error does forecasting remove?")
    options = (_("About a quarter"), _("About three quarters"), _("All of it"))

    def __init__(self) -> None:
        self._patient = patient = liver_patient()
        self._plane = close_up(patient, "sagittal", (90, 90), 0.75)
        self._beam = true_tumour(patient, self._plane, EXHALE).distance
        self._trace, self._aims = functools.lru_cache(8)(self._breathe), functools.lru_cache(8)(self._aim)

    def _breathe(self, period_s: float, irregularity: float) -> tuple[list[Breath], np.ndarray]:
        breaths = free_breathing(_TIMES_S, self._patient, _MOTION_MM, period_s=period_s, irregularity=irregularity)
        return breaths, tumour_shifts(self._patient, breaths)

    def _aim(self, latency_ms: float, period_s: float, irregularity: float) -> np.ndarray:
        """(3, times, 3): the truth, the late aim and the forecast aim, each at the time when the beam is there."""
        truth, latency_s = self._trace(period_s, irregularity)[1], latency_ms / 1000
        seen = truth + np.random.default_rng(0).normal(0, _NOISE_MM, truth.shape)
        forecast = forecast_trace(_TIMES_S, seen, [latency_s]).values[:, 0]
        return np.array([truth, *(CubicSpline(_TIMES_S + latency_s, aim)(_TIMES_S) for aim in (seen, forecast))])

    def _errors(self, *settings: float) -> np.ndarray:
        truth, *aims = self._aims(*settings)[:, _SHOWN_S[0] <= _TIMES_S]
        return aims - truth

    def show(self, time_s: float, latency_ms: float, period_s: float, irregularity: float) -> Showing:
        now, paths = nearest(time_s, _TIMES_S), self._aims(latency_ms, period_s, irregularity)
        breath = self._trace(period_s, irregularity)[0][now]
        image, tumour = self._patient.image(self._plane, breath, 0.01), true_tumour(self._patient, self._plane, breath)
        looks = ((_("True tumour"), GREEN), (_("Late beam"), BLUE), (_("Forecast beam"), ORANGE))
        pictures = [
            Picture(title, image, MRI_WINDOW, [tumour, Outline(*looks[n], self._beam, paths[n, [now]])])
            for n, title in ((1, _("Without a forecast")), (2, _("With a forecast")))
        ]
        curves = [Curve(*look, _TIMES_S, path[:, 2]) for look, path in zip(looks, paths, strict=True)]
        errors = zip((_("Late"), _("Forecast")), self._errors(latency_ms, period_s, irregularity), strict=True)
        return Showing(
            pictures,
            Chart(
                _("The tumour and the beam"),
                _("Time (s)"),
                _("Towards the head (mm)"),
                _SHOWN_S,
                (-30, 10),
                curves,
                time_s,
            ),
            {
                _("{name} beam misses by").format(name=name): _("{rms:.1f} mm RMS, at worst {max:.1f}").format(
                    rms=rms(error), max=np.linalg.norm(error, axis=1).max()
                )
                for name, error in errors
            },
        )

    def answer(self) -> QuizAnswer:
        late, forecast = map(rms, self._errors(400, 4, 1))
        removed = 1 - forecast / late
        return QuizAnswer(
            nearest(removed, [0.25, 0.75, 1.0]),
            _(
                "The late beam misses by {late:.1f} mm RMS and the forecast one by {forecast:.1f} mm, so "
                "{removed:.0%} goes. The late beam is worst in mid-breath, where the tumour is fastest. What is left "
                "comes from noise in the positions, and from breaths that differ from those before them."
            ).format(late=late, forecast=forecast, removed=removed),
        )
