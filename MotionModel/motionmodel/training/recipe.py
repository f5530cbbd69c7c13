"""How to train: the settings of a small TOML file."""

from __future__ import annotations

import threading
import tomllib
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

from motionmodel.errors import InputError
from motionmodel.io.limits import read_text
from motionmodel.networks.catalogue import changed, entry_named

NO_LOADER_PROCESSES = threading.Event()
"""Set it in a process that must start no others, whatever ``workers`` a recipe has. Slicer's Python is a launcher, and
Cancel would not reach them."""

_CHOICES = {
    "size": ("small", "paper"),
    "schedule": ("cosine", "plateau"),
    "precision": ("auto", "mixed", "float32"),
    "contrast": ("mixed", "mri", "t1", "ct", "ultrasound"),
}
_LEAST = {
    "steps": 1,
    "batch": 2,
    "check_every": 1,
    "patience": 1,
    "checked_samples": 1,
    "phantoms": 2,
    "seed": 0,
    "reuse": 1,
}


@dataclass(frozen=True)
class TrainingRecipe:
    """docs/training.md explains each setting. ``network`` changes the network's configuration."""

    size: str = "small"
    steps: int = 2000
    batch: int = 8
    learning_rate: float = 0.004
    schedule: str = "cosine"
    check_every: int = 250
    checked_samples: int = 64
    patience: int = 10
    validation_share: float = 0.15
    seed: int = 0
    start: str = ""
    reuse: int = 3
    phantoms: int = 30
    contrast: str = "mixed"
    atypical: bool = False
    precision: str = "auto"
    workers: int = -1
    network: dict[str, Any] = field(default_factory=dict)


_PAPER = TrainingRecipe(
    "paper", steps=100_000, batch=10, learning_rate=0.001, schedule="plateau", check_every=500, reuse=1
)


def recipe_for(method: str, settings: Mapping[str, Any] | None = None, where: str = "The recipe") -> TrainingRecipe:
    """The usual recipe of ``method``, with ``settings`` in place of its own."""
    settings, own = dict(settings or {}), entry_named(method).recipe
    settings |= {name: settings[name].strip().lower() for name in _CHOICES if isinstance(settings.get(name), str)}
    usual = replace(TrainingRecipe(), **own)
    if settings.get("size") == "paper":
        usual = replace(_PAPER, contrast=usual.contrast, atypical=usual.atypical)
    recipe = changed(usual, settings, where)
    for name, choices in _CHOICES.items():
        if getattr(recipe, name) not in choices:
            raise InputError(f"{where} sets {name} to '{getattr(recipe, name)}'.", f"choose from {', '.join(choices)}")
    for name, least in _LEAST.items():
        if getattr(recipe, name) < least:
            raise InputError(f"{where} sets {name} to {getattr(recipe, name)}.", f"give {least} or more")
    for name in ("learning_rate", "validation_share"):
        if not 0 < getattr(recipe, name) < 1:
            raise InputError(f"{where} sets {name} to {getattr(recipe, name)}.", "give a number between 0 and 1")
    return recipe


def _lowered(table: dict[str, Any]) -> dict[str, Any]:
    return {k.lower().replace("-", "_"): _lowered(v) if isinstance(v, dict) else v for k, v in table.items()}


def read_recipe(method: str, path: Path | None = None, **overrides: Any) -> TrainingRecipe:
    """The recipe in the file at ``path``, if any, with those ``overrides`` that are not None."""
    try:
        settings = _lowered(tomllib.loads(read_text(path))) if path else {}
    except tomllib.TOMLDecodeError as error:
        raise InputError(f"{path} is not TOML ({error}).", 'write lines like steps = 500 or size = "small"') from None
    if path and isinstance(start := settings.get("start"), str) and start not in ("", "shipped"):
        settings["start"] = str((path.parent / start).resolve())
    given = {name: value for name, value in overrides.items() if value is not None}
    return recipe_for(method, settings | given, str(path or "The request"))
