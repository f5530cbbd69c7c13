"""Models and results in stock nodes, so that Slicer saves them with the scene."""

import json
from pathlib import Path
from typing import Any

import numpy as np
import slicer
import vtk

from motionmodel.errors import InputError
from motionmodel.io.atomic import atomic_file
from motionmodel.motion.arrays import Arrays, Description
from motionmodel.scene.nodes.coordinates import array_of

_CONTENTS = "MotionModel.Contents"
_ROW_BYTES = 4096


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


def write_scene(scene: Any, path: Path) -> None:
    """Write a scene and all its data as one ``.mrb`` file."""
    messages = slicer.vtkMRMLMessageCollection()
    with atomic_file(path) as partial:
        if not scene.WriteToMRB(str(partial), None, messages):
            raise InputError(f"{path} could not be written. {messages.GetAllMessagesAsString()}")


def _views(image: Any, layout: dict[str, Any]) -> Arrays:
    memory = array_of(image).reshape(-1)
    return {key: np.ndarray(shape, dtype, memory, start) for key, (start, dtype, shape) in layout.items()}
