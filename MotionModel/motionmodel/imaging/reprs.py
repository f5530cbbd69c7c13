"""Reprs that fit on a line or two, however large the arrays."""

import reprlib
from dataclasses import fields
from typing import Any

import numpy as np


def _brief(value: Any) -> str:
    if isinstance(value, np.ndarray):
        return f"<{value.dtype} {value.shape}>"
    if isinstance(value, list | tuple) and not all(isinstance(item, str | int | float) for item in value):
        return f"<{len(value)} × {type(value[0]).__name__}>"
    return f"<{type(value).__name__}>" if hasattr(value, "__dict__") else reprlib.repr(value)


def short_repr(record: Any) -> str:
    """A ``__repr__`` for a dataclass. Arrays show their shape, and other records their type."""
    shown = (f"{field.name}={_brief(getattr(record, field.name))}" for field in fields(record) if field.repr)
    return f"{type(record).__name__}({', '.join(shown)})"
