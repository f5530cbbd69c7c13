"""``motionmodel info``."""

import json
from pathlib import Path
from typing import Annotated, Any

import typer

from motionmodel.cli.options import Interval, Plane, SeriesChoice, Spacing, TimeUnit, overrides
from motionmodel.cli.reporting import progress_display, say
from motionmodel.progress import silent

_REMEDIES = {"spacing": "--spacing", "orientation": "--plane", "timing": "--interval"}
_UNITS = {"mm": "mm", "s": "s", "ml": "ml", "percent": "%"}


def command(
    path: Annotated[Path, typer.Argument(help="An image, folder, segmentation, landmark file, trace or transform.")],
    as_json: Annotated[bool, typer.Option("--json", help="Print one JSON object.")] = False,
    series: SeriesChoice = None,
    spacing: Spacing = None,
    interval: Interval = None,
    plane: Plane = None,
    time_unit: TimeUnit = None,
) -> None:
    """Say what a file or folder holds, and what it lacks."""
    from motionmodel.workflows.describing import InfoRequest, info

    with progress_display() as progress:
        shown = progress if path.is_dir() and not as_json else silent
        facts = info(InfoRequest(path, overrides(spacing, interval, plane, series), time_unit), shown).facts
    say(json.dumps(facts) if as_json else "\n".join(_lines(facts)))


def _lines(facts: dict[str, Any]) -> list[str]:
    lines = []
    for key, value in facts.items():
        name, _, unit = key.partition("_")
        if value is None or key in ("missing", "notes", "direction"):
            continue
        if isinstance(value, dict):
            lines += [name.capitalize(), *(f"  {item}: {_shown(part, unit, ', ')}" for item, part in value.items())]
        else:
            lines.append(
                f"{name.capitalize():<11}{_shown(value, unit, ' × ' if name in ('size', 'spacing') else ', ')}"
            )
    lines += [f"No {what} in the file: give {_REMEDIES[what]} where it is needed." for what in facts.get("missing", ())]
    lines += ["Choose one with --series."] if "series" in facts else []
    lines += ["Coordinates are in LPS."] if facts.get("points_mm") or facts.get("origin_mm") else []
    return lines + facts.get("notes", [])


def _shown(value: Any, unit: str, joint: str) -> str:
    parts = value if isinstance(value, list) else [value]
    text = joint.join(f"{part:.5g}" if isinstance(part, float) else str(part) for part in parts)
    return f"{text} {_UNITS.get(unit, '')}".rstrip()
