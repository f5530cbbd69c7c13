from dataclasses import fields
from pathlib import Path
from typing import Annotated, Any

import typer

from motionmodel.cli import options
from motionmodel.cli.options import option
from motionmodel.cli.remedies import option_names
from motionmodel.cli.reporting import progress_display, say
from motionmodel.workflows.simulate_request import LIMITS, SimulateRequest

_PATIENT, _BREATHING, _IMAGING, _SLICES = "The patient", "Breathing", "Imaging", "A multi-slice acquisition"
Triple = tuple[float, float, float]
_FIELDS = {name: field.name for field in fields(SimulateRequest) for name in option_names(field.name)}
"""The request's field for each option."""


def _number(panel: str, metavar: str, text: str, field: str) -> Any:
    low, high = LIMITS[field]
    return option(panel, metavar, text, min=low, max=high)


def _flag(name: str, text: str) -> Any:
    return typer.Option(name, help=text, rich_help_panel=_SLICES)


def command(
    out: Annotated[Path, typer.Option(metavar="DIR", help="The folder to write.")],
    seed: Annotated[int, option(_PATIENT, "N", "Chooses the anatomy and the breathing.", min=0)] = 0,
    tumour_site: Annotated[str | None, option(_PATIENT, "NAME", "liver (the default) or lung.")] = None,
    amplitude: Annotated[
        float | None, _number(_PATIENT, "MM", "The dome's descent in a normal breath.", "amplitude_mm")
    ] = None,
    volume: Annotated[Path | None, option(_PATIENT, "IMAGE", "Animate this MRI or CT, not the phantom.")] = None,
    landmarks: Annotated[Path | None, option(_PATIENT, "FILE", "Landmarks drawn on --volume.")] = None,
    roi: Annotated[Path | None, option(_PATIENT, "FILE", "A tumour drawn on --volume.")] = None,
    wall: Annotated[float | None, _number(_PATIENT, "MM", "Thickness of the body wall in --volume.", "wall_mm")] = None,
    period: Annotated[float | None, _number(_BREATHING, "S", "The usual length of a breath.", "period_s")] = None,
    depth: Annotated[
        float, _number(_BREATHING, "X", "Depth in the cine, where planning breaths are 1.", "depth")
    ] = 1.0,
    irregularity: Annotated[
        float | None, _number(_BREATHING, "X", "0 is regular; the default is 1.", "irregularity")
    ] = None,
    drift: Annotated[
        float, _number(_BREATHING, "MM/MIN", "Drift of the organs towards the head.", "drift_mm_per_min")
    ] = 0.0,
    deep_breath: Annotated[
        list[float] | None, _number(_BREATHING, "S", "When; can be repeated.", "deep_breaths_s")
    ] = None,
    hold: Annotated[list[float] | None, _number(_BREATHING, "S", "When to hold for 10 s; likewise.", "holds_s")] = None,
    cough: Annotated[list[float] | None, _number(_BREATHING, "S", "When; likewise.", "coughs_s")] = None,
    trace: Annotated[Path | None, option(_BREATHING, "FILE", "Follow this recorded trace instead.")] = None,
    contrast: Annotated[str | None, option(_IMAGING, "NAME", "mri (the default), t1, ct or ultrasound.")] = None,
    cine_contrast: Annotated[str | None, option(_IMAGING, "NAME", "The cine's contrast, if it differs.")] = None,
    plane: Annotated[
        list[str] | None, option(_IMAGING, "NAME", "sagittal (the default), coronal or axial. Several alternate.")
    ] = None,
    duration: Annotated[float, _number(_IMAGING, "S", "The length of the cine.", "duration_s")] = 30.0,
    rate: Annotated[float, _number(_IMAGING, "HZ", "Frames a second.", "rate_hz")] = 5.0,
    pixel: Annotated[
        float | None, _number(_IMAGING, "MM", "The cine's pixel: 2, or 1 for ultrasound.", "pixel_mm")
    ] = None,
    thickness: Annotated[float, _number(_IMAGING, "MM", "The cine's slice thickness.", "thickness_mm")] = 6.0,
    noise: Annotated[float, _number(_IMAGING, "X", "The cine's noise, as a share of bright tissue.", "noise")] = 0.025,
    voxel: Annotated[
        float | None, _number(_IMAGING, "MM", "The volumes' voxel: 3, or as in --volume.", "voxel_mm")
    ] = None,
    phases: Annotated[int, _number(_IMAGING, "N", "Phases of the 4D image, or 0 for none.", "phases")] = 10,
    shift: Annotated[Triple, option(_IMAGING, "L P S", "The cine's set-up shift, mm.")] = (0, 0, 0),
    turn: Annotated[Triple, option(_IMAGING, "L P S", "Its rotation, degrees.")] = (0, 0, 0),
    positions: Annotated[int | None, _number(_SLICES, "N", "Also film this many slice positions.", "positions")] = None,
    frames: Annotated[int | None, _number(_SLICES, "N", "Frames at each; 100 by default.", "frames")] = None,
    interleaved: Annotated[bool, _flag("--interleaved", "Sweep through the positions for each frame.")] = False,
    navigator: Annotated[str | None, option(_SLICES, "NAME", "The plane of a navigator between frames.")] = None,
    unequal: Annotated[bool, _flag("--unequal", "Give the positions unequal numbers of frames.")] = False,
    missing: Annotated[list[int] | None, option(_SLICES, "N", "Skip this slice, from 0; can be repeated.")] = None,
    pause: Annotated[float | None, _number(_SLICES, "S", "The wait before each new position.", "pause_s")] = None,
    layout: Annotated[str | None, option(_SLICES, "NAME", "dicom (the default), dicom-per-position or nrrd.")] = None,
    time_unit: options.TimeUnit = None,
    interval: options.Interval = None,
    series: options.SeriesChoice = None,
    overwrite: options.Overwrite = False,
) -> None:
    """Simulate a breathing patient: a cine, planning images, landmarks, a tumour and their true motion."""
    given = {_FIELDS[name]: value for name, value in locals().items() if value not in (None, [])}
    values: dict[str, Any] = {name: tuple(value) if isinstance(value, list) else value for name, value in given.items()}
    from motionmodel.workflows.simulating import simulate

    with progress_display() as progress:
        result = simulate(SimulateRequest(**values), progress)
    say(f"Simulated {result.frames} frames into {out}. Landmarks and tumour are drawn on exhale.nrrd.")
    if result.slices:
        say(f"The {result.slice_frames} frames for `reconstruct` are in {result.slices}.")
