"""Every trainable network by name, and what a weights file says of itself. This module does not import torch."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, field, fields, replace
from pathlib import Path
from typing import Any, Literal

from motionmodel.errors import InputError, give, run

WEIGHTS_FILE = "weights.safetensors"
"""The weights in the folder of a training or a personalisation."""

FORMAT_VERSION = 1


@dataclass(frozen=True)
class Entry:
    """A row of the table. A new network needs its own file and a row, and nothing else.

    Attributes:
        network: ``module:class`` of a ``base.Network``.
        sampler: ``module:function`` from a ``CachedSubject``, the network's configuration and a numpy generator to one
            training sample, a dictionary of tensors.
        recipe: Where it departs from ``TrainingRecipe``'s defaults at the small size. That is how its shipped weights
            are made.
        settings: Fields of the configuration that make this variant, at any size.
        parent: The network whose weights it starts from.
        job: ``3d`` motion from frames, an ``in-plane`` forecast, or ``registration``. With either of the first two
            it is also a tracking method of the same name.
        shipped: Whether weights come with MotionModel.
        personal: Whether it can be fine-tuned on one patient.
        targeted: Whether it works around landmarks and regions, and adds nothing without any.
    """

    summary: str
    network: str
    sampler: str
    recipe: Mapping[str, Any] = field(default_factory=dict)
    settings: Mapping[str, Any] = field(default_factory=dict)
    parent: str | None = None
    job: Literal["3d", "in-plane", "registration"] = "3d"
    shipped: bool = True
    personal: bool = False
    targeted: bool = False

    @property
    def kinds(self) -> tuple[str, ...]:
        """The kinds of ``Series`` that it can learn from, the best first. Phantoms are always ``volumes``."""
        return ("cine", "volumes") if self.job == "in-plane" else ("volumes",)


_MOTION_SAMPLE = "motionmodel.training.samples:motion_sample"
_CINE_SAMPLE = "motionmodel.training.cine_samples:cine_sample"


def _cvae(predictor: str, words: str, steps: int) -> Entry:
    return Entry(
        f"Conditional variational autoencoder that forecasts with {words}.",
        "motionmodel.networks.cvae:Cvae",
        _MOTION_SAMPLE,
        {"steps": steps, "atypical": True},
        {"predictor": predictor},
        parent=None if predictor == "lstm" else "cvae",
        personal=True,
    )


NETWORKS: dict[str, Entry] = {
    "cvae": _cvae("lstm", "a ConvLSTM", 1800),
    "autoencoder": Entry(
        "Motion autoencoder whose code is predicted from the last frames.",
        "motionmodel.networks.autoencoder:Autoencoder",
        _MOTION_SAMPLE,
        {"steps": 1800, "atypical": True},
        personal=True,
    ),
    "cvae-gru": _cvae("gru", "a ConvGRU", 300),
    "cvae-conv3d": _cvae("conv3d", "3D convolutions", 300),
    "cvae-transformer": _cvae("transformer", "a transformer and a learned prior", 600),
    "refiner": Entry(
        "The CVAE, with an attention gate that refines the field around each target.",
        "motionmodel.networks.refiner:Refiner",
        _MOTION_SAMPLE,
        {"steps": 250, "atypical": True},
        parent="cvae",
        personal=True,
        targeted=True,
    ),
    "registration": Entry(
        "U-Net that registers two volumes.",
        "motionmodel.networks.unet:Registration",
        "motionmodel.training.samples:pair_sample",
        {"steps": 3000, "batch": 4},
        job="registration",
    ),
    "ultrasound": Entry(
        "A rigid shift scaled by the frame, then a motion autoencoder.",
        "motionmodel.networks.ultrasound:Ultrasound",
        "motionmodel.training.samples:ultrasound_sample",
        {"steps": 1400, "phantoms": 14, "contrast": "ultrasound"},
        parent="registration",
        personal=True,
    ),
    "msed-st": Entry(
        "Multi-scale encoder-decoder that forecasts a cine in its plane, warping step by step.",
        "motionmodel.networks.msed_st:MsedSt",
        _CINE_SAMPLE,
        {"steps": 3000, "phantoms": 30, "learning_rate": 0.004},
        job="in-plane",
        personal=True,
    ),
    "msed-st-one-shot": Entry(
        "Multi-scale encoder-decoder that forecasts a cine in its plane, warping once by the sum of its steps.",
        "motionmodel.networks.msed_st:MsedSt",
        _CINE_SAMPLE,
        {"steps": 400, "phantoms": 30, "learning_rate": 0.001},
        {"one_shot": True},
        parent="msed-st",
        job="in-plane",
        personal=True,
    ),
    "transformer-2d": Entry(
        "Transformer that forecasts a cine in its plane.",
        "motionmodel.networks.transformer_2d:Transformer2d",
        _CINE_SAMPLE,
        {"steps": 3000, "phantoms": 30, "learning_rate": 0.004},
        job="in-plane",
        personal=True,
    ),
    "classification": Entry(
        "Baseline that forecasts a cine in its plane, as 25 classes of motion.",
        "motionmodel.networks.classification:Classification",
        _CINE_SAMPLE,
        {"steps": 2000, "phantoms": 30},
        shipped=False,
        job="in-plane",
    ),
    "feature-fusion": Entry(
        "Baseline that decodes the field from features of one frame and of the reference.",
        "motionmodel.networks.feature_fusion:FeatureFusion",
        _MOTION_SAMPLE,
        {"steps": 1500, "phantoms": 30},
        shipped=False,
        personal=True,
    ),
}


def entry_named(name: str) -> Entry:
    if name not in NETWORKS:
        raise InputError(f"There is no network called '{name}'.", f"choose from {', '.join(NETWORKS)}")
    return NETWORKS[name]


def weights_file(name: str, given: Path | None = None) -> Path:
    """The file that ``given`` is or holds, or else the shipped demonstration weights of ``name``."""
    if given is not None:
        return given / WEIGHTS_FILE if given.is_dir() else given
    if not entry_named(name).shipped:
        raise InputError(f"No weights are shipped for '{name}'.", run("train", "make some"), give("weights", "yours"))
    return Path(__file__).parent / "weights" / f"{name}.safetensors"


def read_weights(path: Path) -> tuple[dict[str, Any], dict[str, Any]]:
    """The arrays of a weights file, and its description: ``method``, ``config`` and ``training``."""
    from motionmodel.io.models import read_arrays

    arrays, description = read_arrays(path, "a network's weights")
    if description.get("content") != "weights":
        content = description.get("content", "file")
        raise InputError(f"{path} is a {content}, not weights.", f"give the {WEIGHTS_FILE} of a training")
    if (version := description["version"]) > FORMAT_VERSION:
        raise InputError(f"{path} has format version {version}, from a newer MotionModel.", "update this one")
    return arrays, description


def _like(value: Any, default: Any) -> Any:
    """``value`` as the type of ``default``."""
    if isinstance(default, tuple) and isinstance(value, list | tuple):
        return tuple(_like(item, default[0]) if default else item for item in value)
    if type(value) is type(default) or (type(default) is float and type(value) is int):
        return type(default)(value)
    if type(default) is int and type(value) is float and value.is_integer():
        return int(value)
    raise TypeError


def changed(record: Any, changes: Mapping[str, Any], where: str) -> Any:
    """A dataclass with ``changes`` from a user's file, whose names and types are checked."""
    known = [setting.name for setting in fields(record)]
    for name, value in changes.items():
        if name not in known:
            raise InputError(f"{where} has an unknown setting '{name}'.", f"choose from {', '.join(known)}")
        default = getattr(record, name)
        try:
            record = replace(record, **{name: _like(value, default)})
        except TypeError:
            example = str(list(default) if isinstance(default, tuple) else default).lower()
            example = f'"{example}"' if isinstance(default, str) else example
            raise InputError(f"{where} sets {name} to {value!r}.", f"write it like this: {name} = {example}") from None
    return record
