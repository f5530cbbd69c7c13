"""Models and results as named arrays and a JSON description: what files and Slicer scenes both store."""

from __future__ import annotations

from dataclasses import asdict, fields
from typing import Any

import numpy as np

from motionmodel.errors import InputError, run
from motionmodel.imaging import Grid, Landmarks, Roi, Source, Volume
from motionmodel.motion.basis import Basis
from motionmodel.motion.local import LocalMotion, TargetLayout
from motionmodel.motion.model import PatientModel, Prior
from motionmodel.motion.provenance import BreathingTrace, DrawnOn, HandCorrection, Provenance
from motionmodel.motion.result import StateTable, TrackedMotion

VERSIONS = {"model": 1, "result": 2}
"""Version 2 of a result may also hold a ``LocalMotion`` and a ``Provenance``."""

_NESTED: dict[str, type] = {"local": LocalMotion, "layout": TargetLayout}
_TRACES = ("trace", "scan_trace")

Arrays = dict[str, np.ndarray]
Description = dict[str, Any]


def _describe_grid(grid: Grid) -> Description:
    return {"size": list(grid.size), "affine": grid.affine.tolist()}


def _grid(description: Description) -> Grid:
    return Grid(tuple(description["size"]), np.array(description["affine"], np.float64))


def _arrays_of(record: Any, prefix: str) -> Arrays:
    arrays: Arrays = {}
    for field in fields(record):
        value, name = getattr(record, field.name), f"{prefix}.{field.name}"
        arrays |= {} if value is None else {name: value} if field.name not in _NESTED else _arrays_of(value, name)
    return arrays


def _record(kind: type, arrays: Arrays, prefix: str) -> Any:
    def part(name: str) -> Any:
        key = f"{prefix}.{name}"
        if name not in _NESTED:
            return arrays[key]
        return _record(_NESTED[name], arrays, key) if any(other.startswith(f"{key}.") for other in arrays) else None

    return kind(*(part(field.name) for field in fields(kind)))


def _frozen(kind: type, described: Description) -> Any:
    return kind(**{key: tuple(value) if isinstance(value, list) else value for key, value in described.items()})


def _pack_provenance(provenance: Provenance) -> tuple[Arrays, Description]:
    traces = {name: trace for name in _TRACES if (trace := getattr(provenance, name))}
    return {key: array for name, trace in traces.items() for key, array in _arrays_of(trace, name).items()}, {
        "setup": None if provenance.setup is None else provenance.setup.tolist(),
        "drawn": {label: asdict(place) for label, place in provenance.drawn.items()},
        "checksums": dict(provenance.checksums),
        "version": provenance.version,
        "is_trackrad": provenance.is_trackrad,
    }


def _provenance(arrays: Arrays, described: Description) -> Provenance:
    unpacked = {name: _record(BreathingTrace, arrays, name) for name in _TRACES if f"{name}.levels" in arrays}
    unpacked["drawn"] = {label: _frozen(DrawnOn, place) for label, place in described.get("drawn", {}).items()}
    unpacked["setup"] = None if described.get("setup") is None else np.array(described["setup"], float)
    return Provenance(**described | unpacked)


def pack_model(model: PatientModel) -> tuple[Arrays, Description]:
    """Some of the arrays may be empty. No name of a file or a patient is among the contents."""
    source = model.reference.source
    arrays = {
        "reference": model.reference.data,
        "modes": model.basis.modes,
        "unexplained": model.unexplained,
        "phases": model.phases,
        **_arrays_of(model.prior, "prior"),
    }
    return arrays, {
        "version": VERSIONS["model"],
        "content": "model",
        "evidence": model.evidence,
        "reference_grid": _describe_grid(model.reference.grid),
        "reference_phase": model.reference_phase,
        "reference_chosen": model.reference_chosen,
        "phases_percent": None if model.phases_percent is None else np.asarray(model.phases_percent).tolist(),
        "corrections": [asdict(correction) for correction in model.corrections],
        "modality": source.modality,
        "missing": sorted(source.missing),
        "patient": source.patient,
        "frame_of_reference": source.frame_of_reference,
        "basis_grid": _describe_grid(model.basis.grid),
        "lattices": [_describe_grid(lattice) for lattice in model.basis.lattices],
    }


def unpack_model(arrays: Arrays, description: Description, name: str) -> PatientModel:
    """The model in a packed model or result. ``name`` is what messages call it."""
    if description["version"] > (newest := VERSIONS[description["content"]]):
        raise InputError(
            f"{name} has format version {description['version']}, and this MotionModel reads up to "
            f"{newest}. Update MotionModel."
        )
    modality, patient, room = (description[key] for key in ("modality", "patient", "frame_of_reference"))
    source = Source(name, modality, patient, room, frozenset(description["missing"]))
    return PatientModel(
        Volume(arrays["reference"], _grid(description["reference_grid"]), source),
        Basis(_grid(description["basis_grid"]), arrays["modes"], tuple(map(_grid, description["lattices"]))),
        _record(Prior, arrays, "prior"),
        arrays["unexplained"],
        description["evidence"],
        arrays["phases"],
        description["reference_phase"],
        description["reference_chosen"],
        None if (percents := description.get("phases_percent")) is None else np.array(percents, float),
        tuple(_frozen(HandCorrection, correction) for correction in description.get("corrections", ())),
    )


def pack_result(result: TrackedMotion) -> tuple[Arrays, Description]:
    """A result holds its model, so that it opens on its own."""
    arrays, description = pack_model(result.model)
    rois = [roi.cropped() for roi in result.rois]
    arrays |= _arrays_of(result.states, "states") | {f"roi.{n}": roi.mask.data for n, roi in enumerate(rois)}
    traces, provenance = _pack_provenance(result.provenance)
    return arrays | traces, description | {
        "version": VERSIONS["result"],
        "content": "result",
        "method": result.method,
        "image_corrected": result.image_corrected,
        "method_statement": result.method_statement,
        "provenance": provenance,
        "planes": [_describe_grid(plane) for plane in result.planes],
        "landmarks": {"labels": list(result.landmarks.labels), "points": result.landmarks.points.tolist()},
        "rois": [{"name": roi.name, "grid": _describe_grid(roi.mask.grid)} for roi in rois],
    }


def unpack_result(arrays: Arrays, description: Description, name: str) -> TrackedMotion:
    model = unpack_model(arrays, description, name)
    if description["content"] != "result":
        raise InputError(f"{name} is a model, not a tracked result.", run("track", "make one"))
    marks, rois = description["landmarks"], description["rois"]
    return TrackedMotion(
        model,
        _record(StateTable, arrays, "states"),
        tuple(map(_grid, description["planes"])),
        Landmarks(tuple(marks["labels"]), np.array(marks["points"], np.float64).reshape(-1, 3)),
        tuple(Roi(roi["name"], Volume(arrays[f"roi.{n}"], _grid(roi["grid"]))) for n, roi in enumerate(rois)),
        description["method"],
        description.get("image_corrected", False),
        description.get("method_statement", ""),
        _provenance(arrays, description.get("provenance", {})),
    )
