"""Choices that are saved with the scene."""

import json
from typing import Any, Generic, TypeVar

import slicer

T = TypeVar("T")


class SceneSettings:
    """A view of one module's parameter node. Subclasses declare ``Value`` and ``Reference`` attributes."""

    def __init__(self, module: str) -> None:
        self._module = module

    @property
    def node(self) -> Any:
        node = slicer.mrmlScene.GetSingletonNode(self._module, "vtkMRMLScriptedModuleNode")
        if node is None:
            node = slicer.vtkMRMLScriptedModuleNode()
            node.SetSingletonTag(self._module)
            node.SetName(self._module)
            node.SetModuleName(self._module)
            node = slicer.mrmlScene.AddNode(node)
        return node


class Value(Generic[T]):
    """Anything that JSON can hold."""

    def __init__(self, default: T) -> None:
        self._default = json.dumps(default)

    def __set_name__(self, owner: type, name: str) -> None:
        self._name = name

    def __get__(self, settings: SceneSettings, owner: type | None = None) -> T:
        return json.loads(settings.node.GetParameter(self._name) or self._default)

    def __set__(self, settings: SceneSettings, value: T) -> None:
        settings.node.SetParameter(self._name, json.dumps(value))


class Reference:
    """A node, or None once it has left the scene."""

    def __set_name__(self, owner: type, name: str) -> None:
        self._name = name

    def __get__(self, settings: SceneSettings, owner: type | None = None) -> Any:
        return settings.node.GetNodeReference(self._name)

    def __set__(self, settings: SceneSettings, node: Any) -> None:
        settings.node.SetNodeReferenceID(self._name, None if node is None else node.GetID())


class TrackSettings(SceneSettings):
    """What the user has chosen in MotionTrack."""

    def __init__(self) -> None:
        super().__init__("MotionTrack")

    cine = Reference()
    image = Reference()
    """A volume, the proxy of a 4D image, or the reference of a saved model."""
    second_image = Reference()
    setup = Reference()
    """Today's volume, or a transform."""
    interval_s = Value(0.0)
    """The time between frames, where the cine does not say."""

    method = Value("default")
    weights = Value("")
    """The name of a trained model; empty for the demonstration weights."""
    image_correction = Value(False)

    landmarks = Reference()
    segmentation = Reference()
    segment = Value("")
    """The ID of the one segment to follow; empty for all."""

    result = Reference()
    fitted = Reference()
    """The patient's model, if the result's method made a model of its own from it."""
    tracked_cine = Reference()
    corrections: Value[list[dict[str, Any]]] = Value([])
    sightings: Value[list[dict[str, Any]]] = Value([])
    """Each is a ``ManualObservation``."""

    showing_motion = Value(False)
    layout = Value("overview")
    horizon_ms = Value(0.0)
    layers = Value(["volume", "glyphs", "contours", "landmarks", "trails"])
    overlay = Value("uncertainty")
    comparison = Value("side by side")
    target = Value("")
    follow_target = Value(False)
