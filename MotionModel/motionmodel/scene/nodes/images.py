"""Volumes and sequences of the scene, to and from ``Series``."""

import json
import zlib
from collections.abc import Iterator
from typing import Any

import numpy as np
import slicer
import slicer.util
import vtk

from motionmodel.errors import InputError
from motionmodel.imaging import Grid, Series, Source, Volume
from motionmodel.io.lazy_series import SECONDS, grey
from motionmodel.scene.nodes.coordinates import array_of, editing, grid_from, ijk_to_ras, image_from, to_world
from motionmodel.scene.nodes.lifetime import add_node

_SOURCE = "MotionModel.Source"
_TIMES = "MotionModel.Times"
_PHASES_PER_SECOND = 4.0
_WORTHWHILE_SHARE = 0.85
_GREY = "vtkMRMLColorTableNodeGrey"


def browser_of(node: Any) -> Any:
    """The sequence browser that plays a volume node, or None for a still image."""
    return None if node is None else slicer.modules.sequences.logic().GetFirstBrowserNodeForProxyNode(node)


def holder_of(node: Any) -> Any:
    """The node that keeps a volume node's images: its sequence, or itself."""
    browser = browser_of(node)
    return node if browser is None else browser.GetSequenceNode(node)


def frame_of(node: Any) -> int:
    """Which of its images a volume node shows."""
    browser = browser_of(node)
    if browser is None or browser.GetSelectedItemNumber() < 0:
        return 0
    master, own, item = browser.GetMasterSequenceNode(), browser.GetSequenceNode(node), browser.GetSelectedItemNumber()
    return item if own is master else max(0, own.GetItemNumberFromIndexValue(master.GetNthIndexValue(item), False))


def frame_count(node: Any) -> int:
    holder = holder_of(node)
    return 1 if holder is node else holder.GetNumberOfDataNodes()


def go_to_frame(node: Any, frame: int) -> None:
    """Stop at this frame. One that only passes by in playback is not worked out in full."""
    if (browser := browser_of(node)) is None:
        return
    master, own = browser.GetMasterSequenceNode(), browser.GetSequenceNode(node)
    frame %= own.GetNumberOfDataNodes()
    item = frame if own is master else master.GetItemNumberFromIndexValue(own.GetNthIndexValue(frame), False)
    with slicer.util.NodeModify(browser):
        browser.SetPlaybackActive(False)
        browser.SetSelectedItemNumber(item)


def is_playing(node: Any) -> bool:
    return (browser := browser_of(node)) is not None and browser.GetPlaybackActive()


def pause(node: Any) -> None:
    if (browser := browser_of(node)) is not None:
        browser.SetPlaybackActive(False)


def set_volume(node: Any, volume: Volume) -> None:
    """Copy ``volume`` into a node, in place where it fits."""
    image = node.GetImageData()
    if (
        image is not None
        and (voxels := array_of(image)).shape == volume.data.shape
        and voxels.dtype == volume.data.dtype
    ):
        with editing(image):
            voxels[...] = volume.data
        node.Modified()  # The desktop's slice views do not hear the voxels change.
    else:
        node.SetAndObserveImageData(image_from(volume.data))
    node.SetIJKToRASMatrix(ijk_to_ras(volume.grid))


def set_grey_window(display: Any, voxels: np.ndarray) -> None:
    """A fixed window that suits ``voxels``, so that playback does not flicker."""
    values = voxels.reshape(-1)[:: voxels.size // 100_000 * 2 + 1]
    low, bright, high = np.percentile(values, (1, 90, 99.5)).tolist()
    # Fat next to a surface coil would leave the organs in the dark.
    high = min(high, max(bright, low + 4 * (float(values.mean()) - low)))
    if low < -800:
        low, high = -900.0, 500.0  # Hounsfield units: lungs, soft tissue and bone all show.
    fix_grey_window(display, low, high)


def fix_grey_window(display: Any, black: float, white: float) -> None:
    display.SetAndObserveColorNodeID(_GREY)
    display.SetAutoWindowLevel(False)
    display.SetWindowLevelMinMax(black, white)


def fill_sequence(sequence: Any, series: Series) -> Iterator[float]:
    """Add the images to a sequence node one at a time, yielding the share that is done."""
    index: Any = range(len(series))
    name, unit = "frame", ""
    for values, naming in ((series.times_s, ("time", "s")), (series.phases_percent, ("phase", "%"))):
        # A sequence sorts its items, and keeps only one for each index value.
        if values is not None and np.all(np.diff(values) > 1e-4):
            index, (name, unit) = values, naming
    if series.times_s is not None and unit != "s":
        sequence.SetAttribute(_TIMES, json.dumps(series.times_s.tolist()))
    sequence.SetIndexName(name)
    sequence.SetIndexUnit(unit)
    sequence.SetNumericIndexValueTolerance(1e-5)
    blank = slicer.vtkMRMLScalarVolumeNode()
    for count, (image, value) in enumerate(zip(series.images, index, strict=True)):
        set_volume(sequence.SetDataNodeAtValue(blank, f"{value:.5f}".rstrip("0").rstrip(".")), image)
        yield count / len(series)


def add_series(series: Series, name: str, sequence: Any = None) -> Any:
    """Put images in the scene and return their volume node, which for several is the proxy of a new browser.

    ``sequence`` is one that ``fill_sequence`` has already filled.
    """
    node = holder = add_node("ScalarVolume", name)
    set_volume(node, series.images[0])
    node.CreateDefaultDisplayNodes()
    set_grey_window(node.GetDisplayNode(), series.images[len(series) // 2].data)
    if len(series) > 1:
        holder = sequence or slicer.vtkMRMLSequenceNode()
        if sequence is None:
            list(fill_sequence(holder, series))
        holder.SetName(f"{node.GetName()} frames")
        slicer.mrmlScene.AddNode(holder)
        browser = add_node("SequenceBrowser", f"{node.GetName()} player")
        with slicer.util.NodeModify(browser):  # Slicer would make a proxy of its own as soon as it saw the sequence.
            browser.AddProxyNode(node, holder, False)
        browser.SetPlaybackRateFps(1 / series.interval_s if series.interval_s else _PHASES_PER_SECOND)
        browser.SetIndexDisplayFormat("%.2f" if holder.GetIndexUnit() == "s" else "%.0f")
        browser.SetSelectedItemNumber(0)
    if not _is_worth_compressing(series.images[len(series) // 2].data):
        for each in {node, holder}:
            each.AddDefaultStorageNode()
            each.GetStorageNode().SetUseCompression(False)
    source = series.source
    known = [source.modality, source.patient, source.frame_of_reference, sorted(source.missing)]
    holder.SetAttribute(_SOURCE, json.dumps(known))
    return node


def _is_worth_compressing(voxels: np.ndarray) -> bool:
    """Noisy floating-point voxels hardly shrink, and trying is most of the time of saving a scene."""
    some = voxels[len(voxels) // 2].tobytes()
    return len(zlib.compress(some, 1)) < _WORTHWHILE_SHARE * len(some)


def add_volume(volume: Volume, name: str) -> Any:
    return add_series(Series([volume]), name)


def read_volume(node: Any) -> Volume:
    """The image that a volume node shows now, placed by its parent transforms. It shares the node's memory."""
    return _volume(node, to_world(node.GetParentTransformNode(), node.GetName()), _source(node), {})


def read_series(node: Any) -> Series:
    """Every image of a volume node's sequence, or its only one, placed by its parent transforms."""
    holder = holder_of(node)
    if holder is node:
        return Series([read_volume(node)])
    if not holder.GetNumberOfDataNodes():
        raise InputError(f"{node.GetName()} holds no images. Choose another sequence.")
    source, grids = _source(node), dict[tuple, Grid]()
    images = [
        _volume(holder.GetNthDataNode(frame), placement, source, grids)
        for frame, placement in enumerate(_placements(node))
    ]
    return Series(images, *_index(holder))


def _placements(node: Any) -> list[np.ndarray]:
    """Where the parent transforms put each frame. They can be sequences themselves, as for a tracked probe."""
    browser, parent = browser_of(node), node.GetParentTransformNode()
    ancestor = parent
    while ancestor is not None and not browser.IsProxyNodeID(ancestor.GetID()):
        ancestor = ancestor.GetParentTransformNode()
    if ancestor is None:
        return [to_world(parent, node.GetName())] * frame_count(node)
    shown, playing, placements = frame_of(node), is_playing(node), []
    for frame in range(frame_count(node)):
        go_to_frame(node, frame)
        placements.append(to_world(parent, node.GetName()))
    go_to_frame(node, shown)
    browser.SetPlaybackActive(playing)
    return placements


def _source(node: Any) -> Source:
    modality, patient, space, missing = json.loads(holder_of(node).GetAttribute(_SOURCE) or "[null, null, null, []]")
    return Source(node.GetName(), modality, patient, space, frozenset(missing))


def _volume(node: Any, placement: np.ndarray, source: Source, grids: dict[tuple, Grid]) -> Volume:
    image = node.GetImageData()
    if image is None or image.GetPointData().GetScalars() is None:
        raise InputError(f"{source.name} holds no image. Choose another volume.")
    data, to_ras = array_of(image), vtk.vtkMatrix4x4()
    if node.IsA("vtkMRMLMultiVolumeNode") or (data.ndim == 4 and data.shape[3] not in (3, 4)):
        raise InputError(
            f"{source.name} keeps several images in one volume. Open its file with Motion Track's own Open instead."
        )
    if data.ndim == 4:
        data = grey(data)
    node.GetIJKToRASMatrix(to_ras)
    size, key = data.shape[::-1], (data.shape, to_ras.GetData(), placement.tobytes())
    # A slice's single voxel may lie along any axis, and ours is always k.
    thin = size.index(1) if 1 in size and size[2] > 1 else 2
    order = [*(axis for axis in range(3) if axis != thin), thin]
    data = data.T.transpose(order).T
    if key not in grids:
        grids[key] = Grid(data.shape[::-1], grid_from(size, to_ras).transformed(placement).affine[:, [*order, 3]])
    return Volume(data, grids[key], source)


def _index(sequence: Any) -> tuple[np.ndarray | None, np.ndarray | None]:
    """A sequence's times in seconds and its phases in percent, each None unless it really holds them."""
    if sequence.GetIndexType() != sequence.NumericIndex:
        return None, None
    values = np.array([float(sequence.GetNthIndexValue(n)) for n in range(sequence.GetNumberOfDataNodes())])
    unit = sequence.GetIndexUnit().strip().lower()
    # Slicer labels every new sequence "time" in "s", even when its items are merely numbered.
    numbered = sequence.GetAttribute(_SOURCE) is None and np.all(np.diff(values) == 1)
    if unit in SECONDS and not numbered:
        return (values - values[0]) * SECONDS[unit], None
    times = np.array(json.loads(sequence.GetAttribute(_TIMES) or "[]"))
    return times if len(times) == len(values) else None, values if unit == "%" else None
