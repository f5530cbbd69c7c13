"""Choices that are saved with the scene."""

import json
from typing import Any, Generic, TypeVar

import slicer

T = TypeVar("T")

NO_PATIENT: dict[str, Any] = {
    **dict.fromkeys(("cine", "image", "second_image", "setup", "trace", "scan_trace", "landmarks", "segmentation")),
    **dict.fromkeys(("segment", "target"), ""),
}
"""The choices that put one patient away, so that nothing of theirs is used with the next."""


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
    trace = Reference()
    """A table of an external breathing signal, which stands in for the cine or was recorded beside it."""
    scan_trace = Reference()
    """The same signal during the 4D scan."""
    trace_offset_s = Value(0.0)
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
    """The ID of the segment that is the target, while ``target`` names none."""

    result = Reference()
    fitted = Reference()
    """The patient's model, if the result's method made a model of its own from it."""
    tracked_cine = Reference()
    """The cine of the result, or the trace that stood in for one."""
    phase_model = Reference()
    """The model of the 3D images, if it was fitted without a cine."""
    corrections: Value[list[dict[str, Any]]] = Value([])
    sightings: Value[list[dict[str, Any]]] = Value([])
    """Each is a ``ManualObservation``."""

    showing_motion = Value(False)
    showing_phases = Value(False)
    """Whether the motion that is shown is that of the phases, although there is a tracked cine."""
    layout = Value("overview")
    zoomed = Value(True)
    horizon_ms = Value(0.0)
    layers = Value(["volume", "target"])
    overlay = Value("")
    comparison = Value("side by side")
    target = Value("")
    """The name of the structure that the card, the plot, the views and every decision are about."""
    keeps_visibility = Value(False)
    """False in a scene that was saved with its annotations hidden, and no record of that."""
    follow_target = Value(False)
