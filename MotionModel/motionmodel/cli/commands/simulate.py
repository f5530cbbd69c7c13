from pathlib import Path
from typing import Annotated, Any

import typer

from motionmodel.cli import options
from motionmodel.cli.options import option
from motionmodel.cli.reporting import progress_display, say
from motionmodel.errors import InputError

_PATIENT, _BREATHING, _IMAGING, _SLICES = "The patient", "Breathing", "Imaging", "A multi-slice acquisition"
Triple = tuple[float, float, float]


def _number(panel: str, metavar: str, text: str, low: float, high: float) -> Any:
    return option(panel, metavar, text, min=low, max=high)


def _flag(name: str, text: str) -> Any:
    return typer.Option(name, help=text, rich_help_panel=_SLICES)


def command(
    out: Annotated[Path, typer.Option(metavar="DIR", help="The folder to write.")],
    seed: Annotated[int, option(_PATIENT, "N", "Chooses the anatomy and the breathing.", min=0)] = 0,
    tumour_site: Annotated[str | None, option(_PATIENT, "NAME", "liver (the default) or lung.")] = None,
    amplitude: Annotated[float | None, _number(_PATIENT, "MM", "The dome's descent in a normal breath.", 0, 35)] = None,
    volume: Annotated[Path | None, option(_PATIENT, "IMAGE", "Animate this MRI or CT, not the phantom.")] = None,
    landmarks: Annotated[Path | None, option(_PATIENT, "FILE", "Landmarks drawn on --volume.")] = None,
    roi: Annotated[Path | None, option(_PATIENT, "FILE", "A tumour drawn on --volume.")] = None,
    wall: Annotated[float | None, _number(_PATIENT, "MM", "Thickness of the body wall in --volume.", 5, 80)] = None,
    period: Annotated[float | None, _number(_BREATHING, "S", "The usual length of a breath.", 1, 20)] = None,
    depth: Annotated[float, _number(_BREATHING, "X", "Depth in the cine, where planning breaths are 1.", 0, 2)] = 1.0,
    irregularity: Annotated[float | None, _number(_BREATHING, "X", "0 is regular; the default is 1.", 0, 3)] = None,
    drift: Annotated[float, _number(_BREATHING, "MM/MIN", "Drift of the organs towards the head.", -60, 60)] = 0.0,
    deep_breath: Annotated[list[float] | None, _number(_BREATHING, "S", "When; can be repeated.", 0, 3600)] = None,
    hold: Annotated[list[float] | None, _number(_BREATHING, "S", "When to hold for 10 s; likewise.", 0, 3600)] = None,
    cough: Annotated[list[float] | None, _number(_BREATHING, "S", "When; likewise.", 0, 3600)] = None,
    trace: Annotated[Path | None, option(_BREATHING, "FILE", "Follow this recorded trace instead.")] = None,
    contrast: Annotated[str | None, option(_IMAGING, "NAME", "mri (the default), t1, ct or ultrasound.")] = None,
    cine_contrast: Annotated[str | None, option(_IMAGING, "NAME", "The cine's contrast, if it differs.")] = None,
    plane: Annotated[
        list[str] | None, option(_IMAGING, "NAME", "sagittal (the default), coronal or axial. Several alternate.")
    ] = None,
    duration: Annotated[float, _number(_IMAGING, "S", "The length of the cine.", 0, 3600)] = 30.0,
    rate: Annotated[float, _number(_IMAGING, "HZ", "Frames a second.", 0.1, 100)] = 5.0,
    pixel: Annotated[
        float | None, _number(_IMAGING, "MM", "The cine's pixel: 2, or 1 for ultrasound.", 0.3, 10)
    ] = None,
    thickness: Annotated[float, _number(_IMAGING, "MM", "The cine's slice thickness.", 0.5, 20)] = 6.0,
    noise: Annotated[float, _number(_IMAGING, "X", "The cine's noise, as a share of bright tissue.", 0, 1)] = 0.025,
    voxel: Annotated[float | None, _number(_IMAGING, "MM", "The volumes' voxel: 3, or as in --volume.", 1, 10)] = None,
    phases: Annotated[int, option(_IMAGING, "N", "Phases of the 4D image, or 0 for none.", min=0, max=100)] = 10,
    shift: Annotated[Triple, option(_IMAGING, "L P S", "The cine's set-up shift, mm.")] = (0, 0, 0),
    turn: Annotated[Triple, option(_IMAGING, "L P S", "Its rotation, degrees.")] = (0, 0, 0),
    positions: Annotated[int | None, _number(_SLICES, "N", "Also film this many slice positions.", 2, 200)] = None,
    frames: Annotated[int | None, _number(_SLICES, "N", "Frames at each; 100 by default.", 1, 1000)] = None,
    interleaved: Annotated[bool, _flag("--interleaved", "Sweep through the positions for each frame.")] = False,
    navigator: Annotated[str | None, option(_SLICES, "NAME", "The plane of a navigator between frames.")] = None,
    unequal: Annotated[bool, _flag("--unequal", "Give the positions unequal numbers of frames.")] = False,
    missing: Annotated[list[int] | None, option(_SLICES, "N", "Skip this slice, from 0; can be repeated.")] = None,
    pause: Annotated[float | None, _number(_SLICES, "S", "The wait before each new position.", 0, 60)] = None,
    layout: Annotated[str | None, option(_SLICES, "NAME", "dicom (the default), dicom-per-position or nrrd.")] = None,
    time_unit: options.TimeUnit = None,
    interval: options.Interval = None,
    series: options.SeriesChoice = None,
) -> None:
    """Simulate a breathing patient: a cine, planning images, landmarks, a tumour and their true motion."""
    from functools import partial

    import numpy as np

    from motionmodel.io.annotations import read_landmarks, read_rois
    from motionmodel.io.images import read_volume, require_geometry
    from motionmodel.io.tables import read_trace
    from motionmodel.phantom import Patient, Phantom, animate, breathing, recorded_breathing
    from motionmodel.phantom.acquisition import Protocol
    from motionmodel.workflows.simulated_slices import LAYOUTS, SliceScan
    from motionmodel.workflows.simulating import simulate

    times = np.arange(max(round(duration * rate), 1)) / rate
    if trace:
        _refuse(
            "with --trace", period=period, irregularity=irregularity, deep_breath=deep_breath, hold=hold, cough=cough
        )
        recording = read_trace(trace, time_unit, interval)
        # Further columns are rotations or other markers, in other units.
        breathe = partial(recorded_breathing, trace_times_s=recording.times_s, trace=recording.values[:, :3])
    else:
        _refuse("without --trace", time_unit=time_unit, interval=interval)
        breathe = partial(
            breathing,
            seed=seed,
            period_s=period,
            irregularity=1.0 if irregularity is None else irregularity,
            deep_breaths_s=deep_breath or (),
            holds_s=hold or (),
            coughs_s=cough or (),
        )
    breaths, scan = breathe(times, depth=depth, drift_mm_per_min=drift), None
    if positions:
        if plane and len(plane) > 1:
            raise InputError("The slices of --positions are parallel. Give one --plane.")
        if interleaved:
            _refuse("with --interleaved", pause=pause)
        protocol = Protocol(
            plane=(plane or ["sagittal"])[0].lower(),
            positions=positions,
            frames=frames or Protocol.frames,
            interval_s=1 / rate,
            pixel_mm=pixel or Protocol.pixel_mm,
            thickness_mm=thickness,
            interleaved=interleaved,
            navigator=navigator and navigator.lower(),
            unequal=unequal,
            missing=tuple(missing or ()),
            pause_s=pause or 0.0,
        )
        scan = SliceScan(protocol, breathe(protocol.times_s, drift_mm_per_min=drift), (layout or LAYOUTS[0]).lower())
    else:
        _refuse("without --positions", frames=frames, interleaved=interleaved or None, navigator=navigator, pause=pause)
        _refuse("without --positions", unequal=unequal or None, missing=missing, layout=layout)

    with progress_display() as progress:
        patient: Patient
        if volume:
            _refuse("with --volume", contrast=contrast, cine_contrast=cine_contrast, tumour_site=tumour_site)
            image = read_volume(volume, options.overrides(series=series), progress)
            require_geometry(image)
            tumours = read_rois(roi) if roi else [None]
            if len(tumours) > 1:
                raise InputError(f"{roi} holds {len(tumours)} regions. Give a file with only the tumour.")
            points = read_landmarks(landmarks) if landmarks else None
            patient = scanned = animate(
                image, seed, tumour=tumours[0], landmarks=points, amplitude_mm=amplitude, wall_mm=wall, spacing_mm=voxel
            )
        else:
            _refuse("without --volume", landmarks=landmarks, roi=roi, wall=wall, series=series)
            contrast, site = (contrast or "mri").lower(), (tumour_site or "liver").lower()
            cine_contrast = (cine_contrast or contrast).lower()
            patient, scanned = (
                Phantom(seed, name, tumour_site=site, amplitude_mm=amplitude, spacing_mm=voxel or 3.0)
                for name in (contrast, cine_contrast)
            )
        pixel = pixel or (1.0 if cine_contrast == "ultrasound" else 2.0)
        planes = [patient.plane(name.lower(), pixel, thickness) for name in plane or ["sagittal"]]
        simulate(
            out,
            patient,
            times,
            breaths,
            planes,
            today=scanned.with_setup(shift, turn),
            phases=phases,
            noise=noise,
            scan=scan,
            inputs=(volume, landmarks, roi, trace),
            progress=progress,
        )
    say(f"Simulated {len(times)} frames into {out}. Landmarks and tumour are drawn on exhale.nrrd.")
    if scan:
        say(f"The {len(scan.breaths)} frames for `reconstruct` are in {out / 'slices'}.")


def _refuse(when: str, **given: object) -> None:
    for name, value in given.items():
        if value is not None and value != []:
            raise InputError(f"--{name.replace('_', '-')} has no effect {when}. Leave it out.")
