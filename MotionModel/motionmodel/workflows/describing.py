"""What a file holds, and where jobs will compute."""

from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any

from motionmodel.io.overrides import NO_OVERRIDES, Overrides
from motionmodel.progress import Progress, silent


@dataclass(frozen=True)
class InfoRequest:
    """``path`` is any input or output. ``time_unit`` is for a table that does not give one."""

    path: Path
    overrides: Overrides = NO_OVERRIDES
    time_unit: str | None = None


@dataclass(frozen=True)
class InfoResult:
    """A fact is None where it does not apply, or the file does not give it.

    Attributes:
        frames: Time points; of a multi-slice series, at each of its ``positions``.
        details: The facts that only this ``kind`` has, such as ``missing``, ``notes`` or a folder's ``series``.
    """

    kind: str
    frames: int | None
    positions: int | None
    size: list[int] | None
    spacing_mm: list[float] | None
    interval_s: float | None
    details: dict[str, Any]

    @property
    def facts(self) -> dict[str, Any]:
        """All of them, side by side."""
        return {name: value for name, value in asdict(self).items() if name != "details"} | self.details


def info(request: InfoRequest, progress: Progress = silent) -> InfoResult:
    """Say what a file or folder holds, and what it lacks. Of an image only the headers are read."""
    from motionmodel.io.summary import summarise  # A panel asks for the device as it opens, and must do so quickly.

    facts = summarise(request.path, request.overrides, request.time_unit, progress)
    common = (facts.pop(name, None) for name in ("kind", "frames", "positions", "size", "spacing_mm", "interval_s"))
    return InfoResult(*common, details=facts)  # type: ignore[misc]


@dataclass(frozen=True)
class DeviceRequest:
    """``device`` is ``cpu``, ``cuda``, ``cuda:1`` or ``mps``; by default, the fastest that works."""

    device: str | None = None


@dataclass(frozen=True)
class DeviceResult:
    """torch's ``name`` for the device, and a ``description`` with the reason for each GPU that was passed over."""

    name: str
    description: str


def device(request: DeviceRequest, progress: Progress = silent) -> DeviceResult:
    """Name the device that jobs will use, after a trial computation on it."""
    from motionmodel.device import choose_device, describe_device

    return DeviceResult(str(choose_device(request.device)), describe_device(request.device))
