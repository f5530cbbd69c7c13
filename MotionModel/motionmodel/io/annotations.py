"""Landmarks and regions of interest, in Slicer's formats and others."""

from __future__ import annotations

import csv
import json
import re
from collections.abc import Iterator, Sequence
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np

from motionmodel.errors import InputError, give
from motionmodel.imaging.annotations import Landmarks, Roi
from motionmodel.imaging.grid import Grid
from motionmodel.imaging.volume import Volume
from motionmodel.io.atomic import atomic_file
from motionmodel.io.csv_reader import as_typed, read_table, unique, words
from motionmodel.io.image_files import image_format, open_file, refuse_image
from motionmodel.io.lazy_series import MILLIMETRES, overridden
from motionmodel.io.limits import MAX_LANDMARKS, MAX_ROIS, check_limit, check_pixels, existing, parsing, read_text
from motionmodel.io.nrrd_files import NrrdFile, our_fields, write_nrrd
from motionmodel.io.overrides import NO_OVERRIDES, Overrides
from motionmodel.io.tables import write_table

if TYPE_CHECKING:
    from motionmodel.io.dicom.drawings import Drawn

_SCHEMA = (
    "https://raw.githubusercontent.com/slicer/slicer/main/Modules/Loadable/Markups/Resources/Schema/"
    "markups-schema-v1.0.3.json#"
)
_TO_LPS = {"LPS": (1, 1, 1), "1": (1, 1, 1), "RAS": (-1, -1, 1), "0": (-1, -1, 1)}
_FCSV_COLUMNS = "id,x,y,z,ow,ox,oy,oz,vis,sel,lock,label"
_AXES = {"l": (0, 1), "r": (0, -1), "p": (1, 1), "a": (1, -1), "s": (2, 1), "i": (2, -1)}
_AXIS_WORDS = {*_AXES, "left", "right", "posterior", "anterior", "superior", "inferior"}
_FEW_GREYS = 64
_SPARSEST_LABELS = 8
_LEAPS_PER_EDGE = 5
"""Real label maps score 12 or more, and real scans that are cut down to 2 to 6 bits about 3 or less."""
ROI_COLOURS = ((230, 75, 65), (240, 190, 50), (75, 180, 115), (75, 140, 230), (180, 115, 215))

_Points = Iterator[tuple[str, np.ndarray]]


class OnlyPointsError(InputError):
    """Regions were wanted of an RTSTRUCT that has only points."""


def read_landmarks(path: Path | str) -> Landmarks:
    """Read markups JSON, .fcsv, an RTSTRUCT's points, or a table of l, p, s or r, a, s. Labels are made unique."""
    path = Path(path)
    if image_format(path) == "dicom" and (points := _dicom_points(path)) is not None:
        found = points
    else:
        refuse_image(path, "a file of landmarks", "give markups JSON, .fcsv or a table; a mask goes in as a region")
        found = _text_points(path)
    if not found:
        raise InputError(f"{path} holds no placed points.", "place at least one landmark, and save it again")
    check_limit(path, len(found), MAX_LANDMARKS, "landmarks")
    labels = unique(label.strip() or f"point-{number + 1}" for number, (label, _) in enumerate(found))
    for label, (_, point) in zip(labels, found, strict=True):
        if not np.all(np.abs(point) < 1e6):
            raise InputError(f"{path}: landmark {label} has no valid position.", "place it again, or remove it")
    return Landmarks(labels, np.array([point for _, point in found]) + 0.0)


def _dicom_points(path: Path) -> list[tuple[str, np.ndarray]] | None:
    from motionmodel.io.dicom.objects import modality
    from motionmodel.io.dicom.rt_structures import read_points

    return [(name, point) for name, point, _ in read_points(path)] if modality(path) == "RTSTRUCT" else None


def _text_points(path: Path) -> list[tuple[str, np.ndarray]]:
    text = read_text(path)
    if path.suffix.lower() == ".json" or text.lstrip().startswith("{"):
        what, reader = "markups JSON", _markups(path, text)
    elif path.suffix.lower() == ".fcsv":
        what, reader = "FCSV", _fcsv(path, text)
    else:
        what, reader = "as a table of landmarks", table_points(path)
    with parsing(path, what, csv.Error):
        return list(reader)


def _to_lps(path: Path, system: object) -> np.ndarray:
    if str(system).strip().upper() not in _TO_LPS:
        raise InputError(f"{path} is in the coordinate system {system}.", "save it in LPS or RAS")
    return np.array(_TO_LPS[str(system).strip().upper()], float)


def _markups(path: Path, text: str) -> _Points:
    document = json.loads(text, object_pairs_hook=lambda pairs: {key.strip().lower(): value for key, value in pairs})
    if not isinstance(document, dict) or "markups" not in document:
        raise InputError(f"{path} is not markups JSON.", "give the .mrk.json that Slicer saves for points")
    for markup in document["markups"]:
        unit = markup.get("coordinateunits") or "mm"
        scale = _to_lps(path, markup.get("coordinatesystem", "LPS"))
        scale *= MILLIMETRES[(unit if isinstance(unit, str) else unit[0]).strip().lower()]
        for point in markup.get("controlpoints") or ():
            if str(point.get("positionstatus") or "defined").strip().lower() == "defined":
                label = point.get("label")
                yield "" if label is None else str(label), np.array(point["position"], float).reshape(3) * scale


def _fcsv(path: Path, text: str) -> _Points:
    """Files from before Slicer 4.11 are in RAS, and those of Slicer 3 have the label first."""
    settings = {k.lower(): v.strip(' ,;"') for k, v in re.findall(r'(?m)^"?#\s*(\w+)\s*=(.*)$', text)}
    scale = _to_lps(path, settings.get("coordinatesystem", "RAS"))
    for row in csv.reader(line for line in text.splitlines() if line.strip(", \t") and line.lstrip('" ')[0] != "#"):
        columns = settings.get("columns", _FCSV_COLUMNS if len(row) > 6 else "label,x,y,z")
        cells = dict(zip(re.findall(r"\w+", columns.lower()), row, strict=False))
        # Slicer adds the position status after the columns that it names; 2 means placed.
        if (len(row) < 15 or row[14].strip() in ("", "2")) and any(cells[axis] for axis in "xyz"):
            yield cells.get("label", cells.get("id", "")), np.array([cells[axis] for axis in "xyz"], float) * scale


def table_points(path: Path) -> _Points:
    table = read_table(path)
    names = [words(name) for name in table.names or ()]
    points, axes = np.empty((len(table.lines), 3)), []
    for column, name in enumerate(names):
        if name and name[0] in _AXIS_WORDS and set(name[1:]) <= MILLIMETRES.keys():
            axis, sign = _AXES[name[0][0]]
            points[:, axis] = table.numbers(column) * sign * MILLIMETRES[[*name, "mm"][1]]
            axes.append(axis)
    if sorted(axes) != [0, 1, 2]:
        raise InputError(
            f"{path} does not say which way its axes point.", "head its columns label,l,p,s or label,r,a,s"
        )
    named = (c for word in ("label", "name", "landmark", "point", "id") for c, name in enumerate(names) if word in name)
    text = (column for column in range(len(names)) if not table.is_numeric(column))
    label = next(named, next(text, None))
    defined = table.columns[names.index(["defined"])] if ["defined"] in names else None
    for row, point in enumerate(points):
        if defined is None or defined[row] != "0":
            yield "" if label is None else as_typed(table.columns[label][row]), point


def write_landmarks(path: Path | str, landmarks: Landmarks) -> None:
    """Write markups JSON, or a table if the name ends in .csv."""
    pairs = list(zip(landmarks.labels, landmarks.points.tolist(), strict=True))
    if Path(path).suffix.lower() == ".csv":
        write_table(path, ("label", "l", "p", "s"), ((label, *point) for label, point in pairs))
        return
    points = [{"label": label, "position": point, "positionStatus": "defined"} for label, point in pairs]
    markup = {"type": "Fiducial", "coordinateSystem": "LPS", "coordinateUnits": "mm", "controlPoints": points}
    with atomic_file(path) as file:
        file.write_text(json.dumps({"@schema": _SCHEMA, "markups": [markup]}, indent=1))


def read_rois(path: Path | str, overrides: Overrides = NO_OVERRIDES) -> list[Roi]:
    """Read a .seg.nrrd, a DICOM SEG or RTSTRUCT, or a label map, as uint8 masks. Names are made unique.

    Empty segments are passed over, and a file with nothing else is an error. A label map's regions are called
    ``label-N``. ``overrides`` give a mask the geometry that its image was given. Of a structure that is drawn on
    several frames, this is the first in the file; ``io.contours`` gives them all.
    """
    path = existing(path)
    if path.suffix.lower() in (".json", ".fcsv"):
        raise InputError(
            f"{path} is not a segmentation or a label map.", "if it holds points, give it as the landmarks"
        )
    if image_format(path) == "dicom":
        rois = first_of_each(read_drawn(path))
    else:
        rois = _label_map(path, replace(overrides, interval_s=None))
    rois = [roi for roi in rois if roi.mask.data.any()]
    if not rois:
        raise InputError(f"{path} is empty: no voxel is marked.", "draw the region, and save it again")
    return [Roi(name, roi.mask) for name, roi in zip(unique(roi.name for roi in rois), rois, strict=True)]


def read_drawn(path: Path) -> list[Drawn]:
    """Every structure of a DICOM SEG or RTSTRUCT, at every time. Structures' names are made unique."""
    from motionmodel.io.dicom.objects import modality, read_segmentation
    from motionmodel.io.dicom.rt_structures import read_structures

    drawn = read_structures(path) if modality(path) == "RTSTRUCT" else read_segmentation(path)
    drawn = [each for each in drawn if each.roi.mask.data.any()]
    if not drawn and _dicom_points(path):
        raise OnlyPointsError(f"{path} holds points, and no region.", give("landmarks", "it"))
    names = {each.structure: each.roi.name for each in drawn}
    names = dict(zip(names, unique(names.values()), strict=True))
    return [replace(each, roi=Roi(names[each.structure], each.roi.mask)) for each in drawn]


def first_of_each(drawn: Sequence[Drawn]) -> list[Roi]:
    firsts: dict[int, Roi] = {}
    for each in drawn:
        firsts.setdefault(each.structure, each.roi)
    return list(firsts.values())


def _label_map(path: Path, overrides: Overrides) -> list[Roi]:
    file = open_file(path)
    if isinstance(file, NrrdFile) and (numbers := re.findall(r"(?m)^Segment(\d+)_ID$", "\n".join(file.header))):
        layers = overridden(file.layers(), overrides).read().images
        segments = []
        with parsing(path, "as a segmentation"):
            for number in numbers:
                name, value, layer = (
                    file.header.get(f"Segment{number}_{key}") for key in ("Name", "LabelValue", "Layer")
                )
                # Before Slicer 4.11 each segment had a layer to itself, and no label value.
                layer = layer or (number if len(layers) > 1 else 0)
                segments.append((name or f"segment-{int(number) + 1}", layers[int(layer)], value and int(value)))
    else:
        series = overridden(file.series(), overrides)
        if len(series) > 1:
            raise InputError(f"{path} holds {len(series)} label maps.", "give the one for the image it was drawn on")
        image = series.read().images[0]
        values = np.unique(image.data[image.data != 0])
        if len(values) > MAX_ROIS or np.any(values % 1):
            raise InputError(f"{path} is not a label map of up to {MAX_ROIS} whole numbers.", "give a segmentation")
        if len(values) > _FEW_GREYS and _edge_share(image.data) > 0.5:
            raise InputError(f"{path} is a grey image, not a label map.", "give the segmentation that was drawn on it")
        segments = [(f"label-{int(value)}", image, value) for value in values]
    check_limit(path, len(segments), MAX_ROIS, "segments")
    return [Roi(name, _mask(layer, value)) for name, layer, value in segments]


def _edge_share(data: np.ndarray) -> float:
    """The share of the marked voxels that differ from the one before, which those of a region do only at its edge."""
    line = data.ravel()
    marked = line[1:] != 0
    return float(np.mean((line[1:] != line[:-1])[marked])) if marked.any() else 0.0


def is_label_map(data: np.ndarray) -> bool:
    """Whether an image is plainly a mask, or regions numbered from 1.

    A grey image of few levels also has flat patches, but they border the next level, where a region borders any.
    """
    if data.min() != 0 or not 0 < data.max() <= MAX_ROIS or np.any(data % 1):
        return False
    labels = np.unique(data)
    if len(labels) == 2 or labels[-1] == 2:
        return True
    steps = np.abs(np.diff(data.ravel().astype(np.int16)))
    leaps = np.count_nonzero(steps > 1) / np.count_nonzero(steps)
    return bool(labels[-1] < _SPARSEST_LABELS * len(labels) and leaps > _LEAPS_PER_EDGE * _edge_share(data))


def _mask(layer: Volume, value: int | None) -> Volume:
    # Untouched zeros take no memory, so a hundred small segments of a large image stay cheap.
    data = np.zeros(layer.data.shape, np.uint8)
    data[layer.data != 0 if value is None else layer.data == value] = 1
    return Volume(data, layer.grid, layer.source)


def write_rois(path: Path | str, rois: Sequence[Roi], colours: Sequence[Sequence[float]] | None = None) -> None:
    """Write a .seg.nrrd. Regions that overlap go on separate layers; differing grids share the first one's lattice.

    ``colours`` are red, green and blue from 0 to 255, for each region.
    """
    colours = colours or ROI_COLOURS
    grid = _common_grid(rois)
    check_pixels(path, grid.size, 1)
    layers: list[np.ndarray] = []
    keys = {"Segmentation_MasterRepresentation": "Binary labelmap", **our_fields(rois[0].mask.source)}
    for number, roi in enumerate(rois):
        mask = Volume((roi.mask.data != 0).view(np.uint8), roi.mask.grid)
        inside = mask.data > 0 if mask.grid.matches(grid) else mask.sample(grid.points(), outside=0) >= 0.5
        layer = next((n for n, labels in enumerate(layers) if not labels[inside].any()), len(layers))
        if layer == len(layers):
            layers.append(np.zeros(grid.shape, np.uint8 if len(rois) < 256 else np.uint16))
        layers[layer][inside] = number + 1
        extent = " ".join(f"0 {count - 1}" for count in grid.size)
        fields = {"ID": f"Segment_{number + 1}", "Name": roi.name, "Layer": layer, "LabelValue": number + 1}
        colour = " ".join(f"{part / 255:.2f}" for part in colours[number % len(colours)])
        fields |= {"Color": colour, "Extent": extent}
        keys |= {f"Segment{number}_{key}": str(value) for key, value in fields.items()}
    with atomic_file(path) as file:
        components = ("list", len(layers)) if len(layers) > 1 else None
        write_nrrd(file, [np.stack(layers, axis=-1)], layers[0].dtype, grid, keys, components=components)


def _common_grid(rois: Sequence[Roi]) -> Grid:
    first = rois[0].mask.grid
    corners = first.to_index(np.concatenate([roi.mask.grid.corners for roi in rois])).round()
    return first.cropped(corners.min(axis=0), np.ptp(corners, axis=0) + 1)
