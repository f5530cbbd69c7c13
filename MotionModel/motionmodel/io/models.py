"""Stored models: one safetensors file, with its description as JSON in the header."""

import json
from pathlib import Path

import numpy as np
from safetensors import SafetensorError, safe_open
from safetensors.numpy import save_file

from motionmodel.errors import InputError, run
from motionmodel.io.atomic import atomic_file
from motionmodel.io.image_files import refuse_image
from motionmodel.io.limits import existing, parsing
from motionmodel.motion import PatientModel
from motionmodel.motion.arrays import Arrays, Description, pack_model, unpack_model

_KEY = "motionmodel"
_MAKE_ONE = run("fit", "make one from the 3D images")


def write_arrays(path: Path | str, arrays: Arrays, description: Description) -> None:
    native = {name: np.ascontiguousarray(array, array.dtype.newbyteorder("=")) for name, array in arrays.items()}
    with atomic_file(path) as file:
        file.touch()
        usual_rights = file.stat().st_mode  # safetensors would leave the file readable by its owner alone.
        try:
            save_file(native, file, {_KEY: json.dumps(description)})
            file.chmod(usual_rights)
        except SafetensorError as error:
            raise InputError(f"{path} could not be written ({error}).", "check the free space on its disk") from error


def read_arrays(path: Path | str, what: str) -> tuple[Arrays, Description]:
    """``what`` names the kind of file that was expected, for messages."""
    try:
        with safe_open(existing(path), "numpy") as file:
            description = json.loads((file.metadata() or {})[_KEY])
            return {name: file.get_tensor(name) for name in file.keys()}, description  # noqa: SIM118 (not a dict)
    except (SafetensorError, KeyError, ValueError, TypeError, OSError) as error:
        raise InputError(f"{path} is not {what}, or it is damaged.", "check the path, or make it again") from error


def write_model(path: Path | str, model: PatientModel) -> None:
    """Write at exactly ``path``, whatever its suffix."""
    write_arrays(path, *pack_model(model))


def read_model(path: Path | str) -> PatientModel:
    if Path(path).is_dir():
        raise InputError(f"{path} is a folder, not a model.", _MAKE_ONE)
    try:
        stored = read_arrays(path, "a fitted model")
    except InputError:  # A model may have any suffix, so its content is tried first.
        refuse_image(Path(path), "a model", _MAKE_ONE)
        raise
    with parsing(path, "as a model"):
        return unpack_model(*stored, str(path))
