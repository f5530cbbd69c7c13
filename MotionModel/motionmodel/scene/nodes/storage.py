"""Models and results in stock nodes, so that Slicer saves them with the scene."""

import json
import tempfile
import zipfile
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
import slicer
import vtk

from motionmodel.errors import InputError
from motionmodel.io.atomic import atomic_file
from motionmodel.motion.arrays import Arrays, Description
from motionmodel.scene.nodes.coordinates import array_of
from motionmodel.scene.nodes.lifetime import Observations

_CONTENTS = "MotionModel.Contents"
_ROW_BYTES = 4096
_PIECE_BYTES = 1 << 19


def store(name: str, arrays: Arrays, description: Description) -> Any:
    """A hidden volume that holds the bytes of ``arrays``, with their layout and ``description`` in an attribute.

    Bytes survive Slicer's writer and reader unchanged, which float16, booleans and empty arrays would not.
    """
    layout, rows = {}, 0
    for key, array in arrays.items():
        layout[key] = (rows * _ROW_BYTES, array.dtype.str, array.shape)
        rows += array.nbytes // _ROW_BYTES + 1
    image = vtk.vtkImageData()
    image.SetDimensions(_ROW_BYTES, rows, 1)
    image.AllocateScalars(vtk.VTK_UNSIGNED_CHAR, 1)
    array_of(image).fill(0)
    for key, view in _views(image, layout).items():
        view[...] = arrays[key]
    node = slicer.vtkMRMLScalarVolumeNode()
    node.SetName(name)
    node.SetHideFromEditors(True)
    node.SetAndObserveImageData(image)
    node.SetAttribute(_CONTENTS, json.dumps({"layout": layout, "description": description}))
    slicer.mrmlScene.AddNode(node)
    node.AddDefaultStorageNode()
    node.GetStorageNode().SetUseCompression(False)
    return node


def restore(node: Any) -> tuple[Arrays, Description]:
    """What ``store`` was given. The arrays share the node's memory, and keep it alive."""
    if node.GetImageData() is None:
        raise InputError(f"The scene was saved without its file '{node.GetName()}'. Track the cine again.")
    contents = json.loads(node.GetAttribute(_CONTENTS))
    return _views(node.GetImageData(), contents["layout"]), contents["description"]


def write_scene(scene: Any, path: Path, alive: Callable[[], None] = lambda: None) -> None:
    """Write a scene and all its data as one ``.mrb`` file.

    Slicer's own writer returns only at the end, so ``alive`` is called between files, for the window to be redrawn.
    """
    messages, watching = slicer.vtkMRMLMessageCollection(), Observations()
    sequences = [node for node in scene.GetNodes() if node.IsA("vtkMRMLSequenceNode")]
    for each in (scene, *(sequence.GetSequenceScene() for sequence in sequences)):
        watching.add(each, each.NodeAddedEvent, lambda *_: alive())
    for node in scene.GetNodesByClass("vtkMRMLStorageNode"):
        watching.add(node, "ModifiedEvent", lambda *_: alive())
    with atomic_file(path) as partial, tempfile.TemporaryDirectory(dir=slicer.app.temporaryPath) as folder:
        (bundle := Path(folder, path.stem.rstrip())).mkdir()
        try:
            if not scene.SaveSceneToSlicerDataBundleDirectory(bundle.as_posix(), None, messages):
                raise InputError(f"{path} could not be written. {messages.GetAllMessagesAsString()}")
        finally:
            watching.clear()
        with zipfile.ZipFile(partial, "w") as archive:
            for file in sorted(bundle.rglob("*")):
                _add_file(archive, file, file.relative_to(folder), alive)


def _add_file(archive: zipfile.ZipFile, file: Path, name: Path, alive: Callable[[], None]) -> None:
    """Compress the scene's text and raw sequences. Other images that are worth compressing already are."""
    entry = zipfile.ZipInfo.from_file(file, name)
    if entry.is_dir():
        archive.write(file, name)
        return
    with file.open("rb") as source:
        piece = source.read(_PIECE_BYTES)
        if file.suffix == ".mrml" or (file.name.endswith(".seq.nrrd") and b"\nencoding: raw\n" in piece):
            entry.compress_type = zipfile.ZIP_DEFLATED
        with archive.open(entry, "w") as target:
            while piece:
                target.write(piece)
                alive()
                piece = source.read(_PIECE_BYTES)


def _views(image: Any, layout: dict[str, Any]) -> Arrays:
    memory = array_of(image).reshape(-1)
    return {key: np.ndarray(shape, dtype, memory, start) for key, (start, dtype, shape) in layout.items()}
