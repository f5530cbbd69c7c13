"""The user's trained models: one folder each, as ``train`` or ``personalise`` wrote it."""

from __future__ import annotations

import functools
import importlib.util
import json
import os
import re
import shutil
import sys
from dataclasses import dataclass
from itertools import count
from pathlib import Path
from typing import Any

from motionmodel.errors import InputError
from motionmodel.io.atomic import atomic_file
from motionmodel.networks.catalogue import NETWORKS, WEIGHTS_FILE, read_weights, weights_file

FOLDER_VARIABLE = "MOTIONMODEL_MODELS"
DEMONSTRATION = "Demonstration weights"
JOB_FILE = "job.json"
"""The method and subjects of a training that has not finished. It names the subjects' files, so it goes at the end."""

_NAME = re.compile(r"\w([\w ,()+.-]{0,58}[\w)])?")


@dataclass(frozen=True, eq=False)
class Model:
    """``record`` is what the weights say of their training. An unfinished model has a ``job`` instead: its subjects."""

    name: str
    method: str
    weights: Path
    record: dict[str, Any]
    job: list[str] | None = None
    shipped: bool = False

    @property
    def folder(self) -> Path:
        return self.weights.parent

    @property
    def personalised(self) -> bool:
        return self.record.get("data") == "patient"

    @property
    def title(self) -> str:
        return DEMONSTRATION if self.shipped else self.name

    @property
    def setting(self) -> str:
        """What ``TrackSettings.weights`` holds when this is chosen."""
        return "" if self.shipped else self.name

    @property
    def caveat(self) -> str:
        if self.shipped:
            return "Demonstration weights have seen only simulated patients."
        return "Personalised weights suit only the patient that they learned from." if self.personalised else ""

    @property
    def description(self) -> str:
        """What the weights say of their own training."""
        record = self.record
        if self.job is not None:
            return "Its training is unfinished."
        if record.get("error_mm") is None:
            return self.caveat
        kind = "simulated patient(s)" if record["data"] == "phantoms" else "subject(s)"
        learned = "It was personalised." if self.personalised else f"It learned from {record['subjects']} {kind}."
        errors = f"Its held-out error is {record['error_mm']:.2f} mm, against {record['unmoved_mm']:.2f} mm unmoved."
        return f"{learned} {errors} {self.caveat}".strip()


def folder() -> Path:
    """By default it is local to this computer, since an unfinished training keeps its subjects' images there."""
    if given := os.environ.get(FOLDER_VARIABLE):
        return Path(given).expanduser().absolute()
    # Where Qt's GenericDataLocation is.
    shared = os.environ.get("XDG_DATA_HOME") or "~/.local/share"
    data = {"win32": os.environ.get("LOCALAPPDATA", ""), "darwin": "~/Library/Application Support"}
    return Path(data.get(sys.platform, shared), "MotionModel", "models").expanduser()


@functools.lru_cache(256)
def _description(weights: Path, _version: int) -> dict[str, Any]:
    return read_weights(weights)[1]


def _read(name: str, weights: Path, shipped: bool = False) -> Model | None:
    try:
        if (job := weights.with_name(JOB_FILE)).is_file():
            method, subjects = json.loads(job.read_text(encoding="utf-8"))
            return Model(name, method, weights, {}, subjects)
        if importlib.util.find_spec("safetensors") is None:
            return Model(name, name, weights, {}, shipped=True) if shipped else None
        description = _description(weights, weights.stat().st_mtime_ns)
    except (InputError, OSError, ValueError):
        return None
    return Model(name, description["method"], weights, description["training"], shipped=shipped)


def models() -> list[Model]:
    """The user's own, by name, and then the demonstration weights. A folder that holds no model is passed over."""
    own = [_read(each.name, each / WEIGHTS_FILE) for each in sorted(folder().glob("[!.]*"))]
    shipped = [_read(name, weights_file(name), True) for name, entry in NETWORKS.items() if entry.shipped]
    return [model for model in (*own, *shipped) if model is not None and model.method in NETWORKS]


def usable(*methods: str | None) -> list[Model]:
    """The finished models of these methods, demonstration weights first."""
    found = [model for model in models() if model.method in methods and model.job is None]
    return sorted(found, key=lambda model: (methods.index(model.method), not model.shipped))


def chosen(method: str, setting: str) -> Model | None:
    return next((model for model in usable(method) if model.setting == setting), None)


def free_name(stem: str) -> str:
    return next(name for number in count(1) if not (folder() / (name := f"{stem} {number}")).exists())


def new_folder(name: str) -> Path:
    """Where a model called ``name`` would go. It is not made."""
    if not _NAME.fullmatch(name := name.strip()):
        raise InputError(f"'{name}' cannot name a model. Use up to 60 letters, digits, spaces and hyphens.")
    if name.casefold() in (DEMONSTRATION.casefold(), *(each.name.casefold() for each in folder().glob("*"))):
        raise InputError(f"There is already a model called '{name}'. Choose another name.")
    return folder() / name


def copy_weights(source: Path, target: Path) -> None:
    with atomic_file(target, [source], overwrite=True) as file:
        shutil.copyfile(source, file)


def take_in(weights: Path) -> str:
    """Copy a weights file into the library, and return its name there."""
    method = read_weights(weights)[1]["method"]
    if method not in NETWORKS:
        raise InputError(f"{weights} holds a network called '{method}', which is unknown here. Update MotionModel.")
    target = new_folder(free_name(f"{method} imported"))
    copy_weights(weights, target / WEIGHTS_FILE)
    return target.name
