"""Every tracking method by name. Reading this table imports none of them, and never torch."""

from __future__ import annotations

import pkgutil
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Literal

import numpy as np

from motionmodel.errors import InputError, give, omit, run
from motionmodel.imaging import Landmarks, Roi, Series, Volume
from motionmodel.modelling.placement import check_placement, setup_without_model
from motionmodel.motion import PatientModel
from motionmodel.networks.catalogue import NETWORKS, Entry
from motionmodel.progress import Progress, silent
from motionmodel.tracking.estimator import Estimator
from motionmodel.tracking.local.views import Drawing

DEFAULT = "default"


@dataclass(frozen=True, eq=False)
class TrackingInputs:
    """What a method's factory is given.

    ``cine`` is there for its planes, its name and its first frame: an estimator may look at no frame early.
    ``setup`` is a rigid 4×4 matrix from the model to the room. The annotations lie on the reference. With no
    model that is the first frame, or the frame ``reference``. ``drawings`` are as ``Tracker`` takes them.
    """

    cine: Series
    model: PatientModel | None = None
    setup: np.ndarray | None = None
    landmarks: Landmarks = Landmarks()
    rois: Sequence[Roi] = ()
    method: str = DEFAULT
    weights: Path | None = None
    correct: bool = False
    device: str | None = None
    progress: Progress = silent
    reference: Volume | None = None
    drawings: Mapping[str, Drawing] | None = None

    @property
    def placement(self) -> np.ndarray:
        """``setup``, or the identity without one."""
        return np.eye(4) if self.setup is None else self.setup


@dataclass(frozen=True)
class Method:
    """A row of the table. A new method needs its own file and a row; a network has its row in ``NETWORKS`` instead.

    Attributes:
        factory: ``module:function``, from a ``TrackingInputs`` to an ``Estimator``. That may also be a ``Predictor``.
        model: ``optional``; ``required``, of any kind; ``measured``, from a pair or a 4D image; or ``none``.
        weights: Whether it runs a trained network, which training knows by the same name.
        correctable: Whether the factory honours ``TrackingInputs.correct``.
        targeted: Whether it works around landmarks and regions, and adds nothing without any.
        statement: What is measured and what is assumed without that correction, if the model's own words are untrue.
    """

    summary: str
    factory: str
    model: Literal["optional", "required", "measured", "none"] = "required"
    weights: bool = False
    correctable: bool = False
    targeted: bool = False
    statement: str = ""


def _network(entry: Entry) -> Method:
    if entry.job == "in-plane":
        return Method(entry.summary, "motionmodel.methods.in_plane_networks:in_plane_estimator", "none", weights=True)
    return Method(
        entry.summary,
        "motionmodel.methods.network_estimator:network_estimator",
        weights=True,
        correctable=True,
        targeted=entry.targeted,
        statement="A network read the breath from the cine. All of the motion, in the cine's plane too, is assumed "
        "from how its training subjects breathed.",
    )


METHODS: dict[str, Method] = {
    DEFAULT: Method(
        "The patient's model, corrected by each frame; in-plane without a model.",
        "motionmodel.methods.cine:default_estimator",
        model="optional",
    ),
    **{name: _network(entry) for name, entry in NETWORKS.items() if entry.job != "registration"},
    "rigid": Method(
        "Baseline: the rigid motion from exhale to inhale, scaled by each frame's likeness to the two.",
        "motionmodel.methods.baselines.rigid:RigidEstimator",
        model="measured",
        statement="Only the depth of breath is read from the cine, and never beyond the model's inhale. "
        "The whole patient is assumed to move rigidly with the organs.",
    ),
    "extrapolation": Method(
        "Baseline: each plane's 2D motion, repeated through the volume. Meant for two crossing planes.",
        "motionmodel.methods.baselines.extrapolation:ExtrapolationEstimator",
        statement="Motion within the cine's planes is measured. Away from them it is assumed to be the same, "
        "and along a direction that no plane contains it is assumed to be nil.",
    ),
    "pca": Method(
        "Baseline: the principal components of the patient's fields, matched to each frame; boosted forecast.",
        "motionmodel.methods.baselines.pca:PcaEstimator",
        model="measured",
        statement="Up to three weights are read from the cine. All motion, in its plane too, is assumed to follow "
        "the pattern measured between the model's volumes.",
    ),
    "pca-2d": Method(
        "Baseline: two principal components of the cine's first breaths, driven by navigators; linear forecast.",
        "motionmodel.methods.baselines.pca_2d:pca_2d_estimator",
        model="none",
        statement="Motion is in-plane only. After the first breaths only a breathing signal is measured, and "
        "motion is assumed to follow the pattern of those breaths.",
    ),
}


def method_named(name: str) -> Method:
    if name not in METHODS:
        raise InputError(f"There is no method called '{name}'. Choose from {', '.join(METHODS)}.")
    return METHODS[name]


def check_inputs(name: str, model: PatientModel | None, weights: Path | None = None, correct: bool = False) -> None:
    """Refuse what the method lacks or cannot use, and say which it is."""
    method, is_3d, subject = method_named(name), bool(model and model.is_3d), f"The method '{name}'"
    if method.model == "required" and not is_3d:
        raise InputError(f"{subject} needs a 3D model.", give("model", "one"))
    if method.model == "measured" and not (model and model.has_measured_breath):
        cause = f"{subject} needs a model of an exhale and an inhale, or of a 4D image."
        raise InputError(cause, give("model", "one"))
    if method.model == "none" and is_3d:
        raise InputError(f"{subject} works in the cine's plane alone.", omit("model"))
    if weights and not method.weights:
        raise InputError(f"{subject} has no weights.", omit("weights"), give("method", "their network"))
    if correct and not method.correctable:
        others = ", ".join(other for other, row in METHODS.items() if row.correctable)
        raise InputError(f"{subject} has no correction.", omit("correct"), give("method", f"one of {others}"))


def make_estimator(request: TrackingInputs) -> Estimator:
    """The estimator of ``request.method``, after checking that the cine and the model belong together."""
    cine, model = request.cine, request.model
    check_inputs(request.method, model, request.weights, request.correct)
    if cine.kind in ("volume", "volumes"):
        raise InputError(f"{cine.source.name} is 3D, not a cine.", "give a 2D cine", run("fit", "make a model of it"))
    if model is not None and model.is_3d:
        check_placement(model, cine, request.setup)
    elif request.setup is not None:
        raise setup_without_model()
    return pkgutil.resolve_name(METHODS[request.method].factory)(request)
