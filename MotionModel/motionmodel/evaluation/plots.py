"""The evaluation's pictures, each as the bytes of a PNG file, or None where there is nothing to draw."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from matplotlib import colormaps
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.lines import Line2D

from motionmodel.evaluation.cases import PHASES
from motionmodel.evaluation.results import Evaluation, Key, LandmarkTrace, LatentMap
from motionmodel.evaluation.summary import BASELINES, HOLD, NO_MOTION, heading
from motionmodel.io.plots import blank_figure, png

_ERROR = "Mean landmark error (mm)"
_PHASE_COLOURS = dict(zip(PHASES, ("#0072b2", "#009e73", "#d55e00", "#e6b400"), strict=True))
_TRACE_S = 20.0
_MOST_TRACES = 3
_MOST_MAPPED_SUBJECTS = 3

Curves = Mapping[str, Mapping[str, float]]
"""For each method, its error at each place along an axis."""


def _looks(found: Evaluation, method: str) -> dict[str, Any]:
    """A method looks the same in every picture."""
    if method in BASELINES:
        return {"color": "#555", "linestyle": {NO_MOTION: ":", HOLD: "--"}[method]}
    number = [config.name for config in found.configs].index(method)
    colours = [colormaps["tab10"](index) for index in range(10) if index != 7]
    return {"color": colours[number % len(colours)], "marker": "os^D"[number // len(colours) % 4], "markersize": 3.5}


def _panels(count: int, height_inches: float) -> tuple[Figure, Sequence[Axes]]:
    figure = blank_figure(height_inches)
    return figure, figure.subplots(1, count, squeeze=False)[0]


def ranking(found: Evaluation, groups: Sequence[Sequence[Key]]) -> bytes | None:
    """A panel for each group: a bar for each method's mean, and a dot for each subject."""
    if not groups:
        return None
    figure, panels = _panels(len(groups), 0.9 + 0.21 * max(map(len, groups)))
    for axes, keys in zip(panels, groups, strict=True):
        for place, key in enumerate(keys):
            errors = list(found.errors(key).values())
            axes.barh(place, np.mean(errors), 0.7, color="#d3d7dc" if key.method in BASELINES else "#9dbfe6")
            axes.plot(errors, [place] * len(errors), ".", color="#17497f", markersize=4)
        axes.set_yticks(range(len(keys)), [key.method for key in keys])
        axes.set_ylim(len(keys) - 0.5, -0.5)
        axes.set_xlabel(_ERROR, fontsize=8)
        axes.set_title(heading(*keys[0][:3]), fontsize=9)
    return png(figure)


def curves(found: Evaluation, panels: Mapping[str, tuple[Sequence[str], Curves]]) -> bytes | None:
    """Each panel has its title, the places along its axis, and its curves. The error's scale is logarithmic."""
    shown = {title: [p for p in places if any(p in c for c in own.values())] for title, (places, own) in panels.items()}
    shown = {title: places for title, places in shown.items() if len(places) > 1}
    if not shown:
        return None
    figure, every = _panels(len(shown), 2.9 + 0.035 * len(found.configs))
    legend: dict[str, Line2D] = {}
    for axes, (title, places) in zip(every, shown.items(), strict=True):
        for method, curve in panels[title][1].items():
            if values := [curve.get(place, np.nan) for place in places if curve]:
                legend[method] = axes.plot(values, linewidth=1.2, **{"marker": ".", **_looks(found, method)})[0]
        axes.set_xticks(range(len(places)), places, rotation=25, ha="right", rotation_mode="anchor")
        axes.set_title(title, fontsize=9)
        axes.set_yscale("log", base=2)
        axes.yaxis.set_major_formatter("{x:g}")
        axes.grid(axis="y", color="#e5e8ec")
    every[0].set_ylabel(_ERROR, fontsize=8)
    return png(figure, legend)


def trace(found: Evaluation, own: LandmarkTrace, ranked: Sequence[str]) -> bytes:
    """The end of the cine, with each forecast drawn at the time that it is for."""
    figure, (axes,) = _panels(1, 2.5)
    late = own.times_s >= max(own.times_s[-1] - _TRACE_S, own.times_s[-1] / 2)
    legend = {"truth": axes.plot(own.times_s[late], own.true[late], color="#c4cad2", linewidth=4)[0]}
    for method in [name for name in ranked if name in own.found and name not in BASELINES][:_MOST_TRACES]:
        times, looks = own.times_s[late] + own.horizon_ms / 1000, _looks(found, method)
        legend[method] = axes.plot(times, own.found[method][late], linewidth=1, color=looks["color"])[0]
    axes.set_xlabel("Time (s)", fontsize=8)
    axes.set_ylabel("Towards inhale (mm)", fontsize=8)
    return png(figure, legend)


def latent(maps: Sequence[LatentMap]) -> bytes | None:
    """A row for each method, and a column for each of the first subjects."""
    if not maps:
        return None
    methods = list(dict.fromkeys(one.method for one in maps))
    subjects = sorted({one.subject for one in maps})[:_MOST_MAPPED_SUBJECTS]
    figure, legend = blank_figure(0.4 + 2.1 * len(methods)), {}
    panels = figure.subplots(len(methods), len(subjects), squeeze=False)
    for one in (one for one in maps if one.subject in subjects):
        axes = panels[methods.index(one.method), subjects.index(one.subject)]
        for phase, marker in zip(PHASES, "o^sv", strict=True):
            places = one.places[one.phases == phase].T
            legend[phase] = axes.plot(*places, marker, color=_PHASE_COLOURS[phase], markersize=3)[0]
        axes.set_title(f"{one.method}, subject {one.subject}", fontsize=9)
    return png(figure, legend)
