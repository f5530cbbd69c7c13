"""A ball in textured tissue that moves as a whole, drawn and judged by formulae that share nothing with the product."""

import csv
from dataclasses import replace
from functools import cache

import numpy as np

from motionmodel.imaging import ForwardField, Grid, Roi, Series, Source, Volume
from motionmodel.io.annotations import write_rois
from motionmodel.io.images import write_series
from motionmodel.io.models import write_model
from motionmodel.modelling.fitting import model_from_fields

RADIUS = 10.0
BOX = Grid.centred((24, 32, 44), 3.0, 0.0)
PLANE = Grid.centred((44, 60, 1), (2, 2, 4), 0.0, np.array([[0, 0, -1], [1, 0, 0], [0, -1, 0.0]]))
_WAVES = np.random.default_rng(0).normal(0, 0.16, (3, 30))


def image(grid, shift=(0, 0, 0), noise_seed=None):
    points = grid.points() - np.asarray(shift)
    data = 300 + 25 * np.cos(points @ _WAVES + np.arange(30)).sum(axis=-1)
    data += (900 - data) * np.clip(0.5 + (RADIUS - np.linalg.norm(points, axis=-1)) / 3, 0, 1)
    noise = 0 if noise_seed is None else np.random.default_rng(noise_seed).normal(0, 5, data.shape)
    return Volume((data + noise).astype(np.float32), grid, Source(modality="MR"))


def down(depths_mm):
    return np.outer(depths_mm, (0, 0, -1))


def breath(times_s, size_mm=20.0, period_s=3.9):
    """Lujan's cos⁴, from exhale."""
    return size_mm * np.sin(np.pi * np.asarray(times_s) / period_s) ** 4


def holding(times_s, holds):
    """Breaths of 10 mm, and holds as (start, stop, depth in mm) that take a second to reach and to leave."""
    depths = breath(times_s, 10.0)
    for start, stop, depth in holds:
        depths += (depth - depths) * np.interp(times_s, (start - 1, start, stop, stop + 1), (0, 1, 1, 0))
    return depths


CYCLE = tuple(breath(np.arange(10) + 5, period_s=10))
"""Ten phases, from inhale."""


@cache
def model(depths_mm=CYCLE):
    """Its reference is the first phase at depth 0."""
    rest, nodes = int(np.argmin(depths_mm)), BOX.with_spacing(12.0)
    shifts = np.delete(down(depths_mm), rest, axis=0).astype(np.float32)
    return model_from_fields(image(BOX), [ForwardField(np.tile(s, (*nodes.shape, 1)), nodes) for s in shifts], rest)


def amplitude_bins():
    binned = model((0.0, 5.0, 10.0, 15.0, 20.0, 15.01, 10.01, 5.01))
    source = replace(binned.reference.source, missing=frozenset({"durations"}))
    return replace(binned, reference=replace(binned.reference, source=source))


def ball(centre=(0, 0, 0), name="GTV", radius=RADIUS, grid=None):
    grid = grid or Grid.centred([int(2 * radius) + 5] * 3, 1.0, centre)
    return Roi(name, Volume((np.linalg.norm(grid.points() - centre, axis=-1) <= radius).view(np.uint8), grid))


def capsule(name, top_mm, bottom_mm, radius):
    """Everything within ``radius`` of the S axis between two heights."""
    grid = Grid.around(
        [(-radius - 3, -radius - 3, bottom_mm - radius - 3), (radius + 3, radius + 3, top_mm + radius + 3)], 0.7
    )
    offsets = grid.points() - grid.points().clip((0, 0, bottom_mm), (0, 0, top_mm))
    return Roi(name, Volume((np.linalg.norm(offsets, axis=-1) <= radius).view(np.uint8), grid))


def cine(times_s, shifts_mm):
    return Series([image(PLANE, shift, n) for n, shift in enumerate(shifts_mm)], np.asarray(times_s, float))


def study(folder, times_s=None, shifts_mm=None, rois=None):
    """Write a model, contours and a cine, and give the arguments of ``track`` for the first two."""
    folder.mkdir(exist_ok=True)
    write_model(folder / "model", model())
    write_rois(folder / "gtv.seg.nrrd", rois or [ball()])
    if times_s is not None:
        write_series(folder / "cine.seq.nrrd", cine(times_s, shifts_mm))
    return "--model", folder / "model", "--roi", folder / "gtv.seg.nrrd"


def write_trace(path, times_s, values, header="time_s,amplitude"):
    np.savetxt(path, np.column_stack([times_s, values]), "%.6f", ",", header=header, comments="")
    return path


def boundary_duty(offsets_mm, boundary_mm=3.0, outside=0.05):
    """The share of ``offsets_mm`` (n, 3) at which enough of the ball's middle section lies in a larger circle."""
    disc = np.mgrid[-RADIUS:RADIUS:0.2, -RADIUS:RADIUS:0.2].reshape(2, -1).T
    disc = disc[np.linalg.norm(disc, axis=1) <= RADIUS]
    beyond = [np.mean(np.linalg.norm(disc + offset[1:], axis=1) > RADIUS + boundary_mm) for offset in offsets_mm]
    return np.mean(np.array(beyond) <= outside)


def rows(path):
    """A table by its row labels and headings, with numbers as such."""

    def value(cell):
        try:
            return float(cell)
        except ValueError:
            return cell

    with path.open(encoding="utf-8") as file:
        return {next(iter(row.values())): {k: value(v) for k, v in row.items()} for row in csv.DictReader(file)}
