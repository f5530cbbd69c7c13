"""The papers' experiments, as changes to the cine, to the methods, or to how frames are grouped."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace

import numpy as np

from motionmodel.errors import InputError
from motionmodel.evaluation.cases import EVIDENCE, EvalCase, Slicing
from motionmodel.evaluation.method_configs import MethodConfig
from motionmodel.evaluation.phantoms import PhantomScan
from motionmodel.evaluation.summary import IN_3D, IN_PLANE, STUDIES
from motionmodel.imaging import apply_affine
from motionmodel.methods.table import DEFAULT, METHODS

_SHIFTS_MM = (0, -15, -10, -5, 5, 10, 15)
_FIFTHS = ("first fifth", "second fifth", "third fifth", "fourth fifth", "last fifth")
_DEPTH_LIMITS = (0.5, 1.0, 1.25, 1.5)
_DEPTHS = ("under 0.5", "0.5 to 1", "1 to 1.25", "1.25 to 1.5", "over 1.5")

# The whole network, then each part taken away in turn.
_PARTS_3D = {
    "frame_skip": (True, False, "skip from the frame"),
    "skips": (16, 0, "skips from the reference"),
    "gated": (True, False, "gates"),
    "matching": (True, False, "matching"),
}
_PARTS_IN_PLANE = {"flow_cues": (True, False, "flow cues"), "field_weight": (0.2, 0.0, "field loss")}


@dataclass(frozen=True)
class StudyDesign:
    """A study's conditions are its ``views``, or the ``parts`` into which ``part_of`` sorts a case's frames.

    Tests compare each condition with the first. Without ``methods``, it runs them all.
    """

    about: str = ""
    axis: str = ""
    views: Mapping[str, Slicing] = field(default_factory=lambda: {"": Slicing()})
    parts: Sequence[str] = ()
    part_of: Callable[[EvalCase, np.ndarray], np.ndarray] | None = None
    variants: Callable[[MethodConfig], list[MethodConfig]] = lambda config: [config]
    methods: Sequence[str] = ()
    tasks: Sequence[str] = (IN_3D, IN_PLANE)
    session: PhantomScan = field(default_factory=PhantomScan)
    latent: bool = False

    @property
    def conditions(self) -> list[str]:
        return list(self.parts or self.views)


def _fifths(case: EvalCase, scored: np.ndarray) -> np.ndarray:
    times = case.times_s
    if scored.sum() < len(_FIFTHS):
        raise InputError("Drift needs a cine with a truth in several frames.")
    return np.digitize(times, np.linspace(times[scored][0], times[scored][-1], len(_FIFTHS) + 1)[1:-1])


def _depths(case: EvalCase, _: np.ndarray) -> np.ndarray:
    """By how far the landmarks have truly gone along the breath that the model holds."""
    assert case.planning is not None
    model, points = case.planning.model(), case.landmarks.points
    breath = model.own_field(model.prior.at(1.0)).unmap(points) - points
    along = ((apply_affine(np.linalg.inv(case.placement), case.positions) - points) * breath).sum(axis=2)
    sizes = np.isfinite(along) @ (breath**2).sum(axis=1)
    return np.digitize(np.nansum(along, axis=1) / np.maximum(sizes, 1e-9), _DEPTH_LIMITS)


def _frame_counts(config: MethodConfig) -> list[MethodConfig]:
    if not METHODS[config.method].weights:
        return [config]
    return [replace(config, variant=f"{count} frames", network={"frames": count}) for count in (2, 3, 4, 5)]


def _ablations(config: MethodConfig) -> list[MethodConfig]:
    method = METHODS[config.method]
    if not method.weights:
        poorer = [replace(config, variant=f"model of {words}", evidence=kind) for kind, words in EVIDENCE.items()]
        return [config] if method.model == "none" else poorer
    parts: Mapping[str, tuple] = _PARTS_IN_PLANE if method.model == "none" else _PARTS_3D
    whole = replace(config, variant="whole", network={name: part[0] for name, part in parts.items()})
    lacking = [
        replace(whole, variant=f"no {words}", network={**whole.network, name: without})
        for name, (_, without, words) in parts.items()
    ]
    return [whole, *lacking, *([replace(whole, correct=not whole.correct)] if method.correctable else [])]


def _shifted(reported: bool, about: str) -> StudyDesign:
    views = {f"{shift} mm": Slicing((), shift, reported) for shift in _SHIFTS_MM}
    return StudyDesign(about, "Shift of the plane", views, methods=_USUAL, tasks=(IN_3D,), session=PhantomScan(20.0))


_USUAL = (DEFAULT, "cvae", "autoencoder", "pca", "rigid")

_STUDIES = {
    "compare": StudyDesign(),
    "shift": _shifted(
        False,
        "The plane is moved along its normal while its header stays as it was. That looks just like a shift of the "
        "patient, so only the landmarks' error within the plane is scored.",
    ),
    "position": _shifted(True, "The plane is moved along its normal, and its header says so."),
    "planes": StudyDesign(
        "The same breathing is filmed in each plane, and in both by turns.",
        "Plane",
        {
            "sagittal": Slicing(("sagittal",)),
            "coronal": Slicing(("coronal",)),
            "both": Slicing(("sagittal", "coronal")),
        },
        methods=(*_USUAL, "extrapolation"),
        tasks=(IN_3D,),
    ),
    "drift": StudyDesign(
        "Each cine is tracked once and scored in five parts. A phantom's organs drift 10 mm towards the head.",
        "Part of the cine",
        parts=_FIFTHS,
        part_of=_fifths,
        methods=(*_USUAL, "pca-2d"),
        session=PhantomScan(120.0, drift_mm=10.0),
    ),
    "depth": StudyDesign(
        "Frames are grouped by their true depth, where the model's inhale is 1. A phantom's breaths grow to 2.",
        "Depth of breath",
        parts=_DEPTHS,
        part_of=_depths,
        methods=_USUAL,
        tasks=(IN_3D,),
        session=PhantomScan(60.0, last_depth=2.0),
    ),
    "frames": StudyDesign(
        "Each network is trained anew for each number of frames.", variants=_frame_counts, methods=("cvae",)
    ),
    "ablation": StudyDesign(
        "Each network is trained anew, whole and without each part. Other methods are given poorer models.",
        variants=_ablations,
        methods=(DEFAULT, "cvae"),
    ),
    "latent": StudyDesign(
        "The code that a network's decoder is given, or another method's coefficients, on its first two principal "
        "components. Each subject has its own components.",
        methods=(DEFAULT, "cvae", "autoencoder"),
        tasks=(IN_3D,),
        latent=True,
    ),
}


def study_named(name: str) -> StudyDesign:
    if name not in STUDIES:
        raise InputError(f"There is no study called '{name}'.", f"choose from {', '.join(STUDIES)}")
    return _STUDIES[name]
