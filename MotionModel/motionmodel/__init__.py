"""MotionModel: 3D breathing motion, now and ahead of time, from a 2D cine.

The names below are imported when first used, so that importing the package costs nothing and never loads torch.
docs/python.md describes them, and the rest of the public interface.
"""

import importlib
from typing import Any

__version__ = "0.1.0"

_HOMES = {
    "InputError": "errors",
    "Frame": "imaging",
    "Grid": "imaging",
    "Landmarks": "imaging",
    "Roi": "imaging",
    "Series": "imaging",
    "Volume": "imaging",
    "MotionState": "motion",
    "PatientModel": "motion",
    "TrackedMotion": "motion",
    "read_landmarks": "io.annotations",
    "read_rois": "io.annotations",
    "Overrides": "io.images",
    "read_series": "io.images",
    "read_volume": "io.images",
    "write_series": "io.images",
    "write_volume": "io.images",
    "read_model": "io.models",
    "write_model": "io.models",
    "read_result": "io.results",
    "write_result": "io.results",
    "Phantom": "phantom",
    "breathing": "phantom",
    "register": "registration",
    "fit": "modelling.fitting",
    "track": "methods.cine",
    "Forecaster": "forecasting.forecaster",
    "ModelEstimator": "tracking.model_estimator",
    "Tracker": "tracking.tracker",
}
__all__ = list(_HOMES)


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(importlib.import_module(f"{__name__}.{_HOMES[name]}"), name)


def __dir__() -> list[str]:
    return [*__all__, "__version__"]
