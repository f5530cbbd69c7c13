"""What to simulate. This module is light, because the command line's help needs its limits."""

from dataclasses import dataclass
from pathlib import Path

from motionmodel.errors import InputError, Remedy, give, omit

LIMITS: dict[str, tuple[float, float]] = {
    "amplitude_mm": (0, 35),
    "wall_mm": (5, 80),
    "period_s": (1, 20),
    "depth": (0, 2),
    "irregularity": (0, 3),
    "drift_mm_per_min": (-60, 60),
    **dict.fromkeys(("deep_breaths_s", "holds_s", "coughs_s", "duration_s"), (0, 3600)),
    "rate_hz": (0.1, 100),
    "pixel_mm": (0.3, 10),
    "thickness_mm": (0.5, 20),
    "noise": (0, 1),
    "voxel_mm": (1, 10),
    "phases": (0, 100),
    "positions": (2, 200),
    "frames": (1, 1000),
    "pause_s": (0, 60),
}


@dataclass(frozen=True)
class SimulateRequest:
    """A study to write into the folder ``out``. None stands for the usual value; ``docs/phantom.md`` gives each.

    Attributes:
        volume: An MRI or CT to animate in place of the phantom, with its ``landmarks``, ``roi`` and ``series``.
        trace: A recording to follow in place of simulated breathing, with its ``time_unit`` or ``interval_s``.
        depth: Of the breaths in the cine, where those of the planning images are 1.
        planes: Those of the cine, which takes them in turn.
        phases: Of the 4D image, or 0 for none.
        shift_mm: With ``turn_degrees``, the cine's set-up along and about L, P and S.
        positions: Also film this many slice positions. The fields after it describe that acquisition.
    """

    out: Path
    seed: int = 0
    tumour_site: str | None = None
    amplitude_mm: float | None = None
    volume: Path | None = None
    landmarks: Path | None = None
    roi: Path | None = None
    wall_mm: float | None = None
    series: str | None = None
    period_s: float | None = None
    depth: float = 1.0
    irregularity: float | None = None
    drift_mm_per_min: float = 0.0
    deep_breaths_s: tuple[float, ...] = ()
    holds_s: tuple[float, ...] = ()
    coughs_s: tuple[float, ...] = ()
    trace: Path | None = None
    time_unit: str | None = None
    interval_s: float | None = None
    contrast: str | None = None
    cine_contrast: str | None = None
    planes: tuple[str, ...] = ("sagittal",)
    duration_s: float = 30.0
    rate_hz: float = 5.0
    pixel_mm: float | None = None
    thickness_mm: float = 6.0
    noise: float = 0.025
    voxel_mm: float | None = None
    phases: int = 10
    shift_mm: tuple[float, float, float] = (0, 0, 0)
    turn_degrees: tuple[float, float, float] = (0, 0, 0)
    positions: int | None = None
    frames: int | None = None
    interleaved: bool = False
    navigator: str | None = None
    unequal: bool = False
    missing: tuple[int, ...] = ()
    pause_s: float | None = None
    layout: str | None = None
    overwrite: bool = False

    def __post_init__(self) -> None:
        for name, (low, high) in LIMITS.items():
            given = getattr(self, name)
            for value in given if isinstance(given, tuple | list) else [given]:
                if value is not None and not low <= value <= high:
                    raise InputError(f"{value:g} is out of range.", give(name, f"from {low:g} to {high:g}"))
        if self.seed < 0:
            raise InputError("A seed cannot be negative.", give("seed", "0 or more"))
        if self.phases == 1:
            raise InputError("A 4D image cannot have 1 phase.", give("phases", "2 or more, or 0 for none,"))
        if not self.planes or (self.positions and len(self.planes) > 1):
            raise InputError("A cine needs a plane, and a stack of slices has only one.", give("planes", "one plane"))
        if self.trace:
            self._refuse("with a recorded trace", "period_s irregularity deep_breaths_s holds_s coughs_s")
        else:
            self._refuse("without a recorded trace", "time_unit interval_s", give("trace", "one"))
        if self.volume:
            self._refuse("on your own volume", "contrast cine_contrast tumour_site")
        else:
            self._refuse("without your own volume", "landmarks roi wall_mm series", give("volume", "one"))
        if not self.positions:
            names = "frames interleaved navigator pause_s unequal missing layout"
            self._refuse("without slice positions", names, give("positions", "their number"))
        elif self.interleaved:
            self._refuse("on interleaved slices", "pause_s")

    def _refuse(self, when: str, names: str, *others: Remedy) -> None:
        for name in names.split():
            if (value := getattr(self, name)) is not False and value not in (None, (), []):
                raise InputError(f"A setting has no effect {when}.", omit(name), *others)
