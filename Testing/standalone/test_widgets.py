"""The stand-ins for Slicer's own widgets."""

import inspect
import json

import ctk
import pytest
import slicer

from motionmodel.standalone import slicer_app
from motionmodel.standalone.signals import DeclaredSignal
from motionmodel.standalone.widgets import supply_widgets
from motionmodel.standalone.widgets.base import Setting, StandIn

pytestmark = pytest.mark.usefixtures("qt_application")
supply_widgets()

VOLUME = "vtkMRMLScalarVolumeNode"
REAL_CLASSES = {
    **{name: getattr(ctk, name) for name in ctk.__all__},
    **{name: kind for name, kind in vars(slicer).items() if StandIn in getattr(kind, "__mro__", ())},
    "qSlicerApplication": slicer_app.SlicerApp,
}
FROM_QT = {"qSlicerApplication": {"processEvents"}, "ctkCollapsibleButton": {"text"}}


@pytest.mark.parametrize("name", REAL_CLASSES)
def test_a_stand_in_exposes_only_what_the_real_class_does(name, slicer_facts):
    classes = json.loads((slicer_facts / "widget-api.json").read_text(encoding="utf-8"))["classes"]
    lineage = [classes[name]]
    while lineage[-1]["base"] in classes:
        lineage.append(classes[lineage[-1]["base"]])

    def listed(*groups, key="name"):
        return {member[key] for real in lineage for group in groups for member in real[group]}

    for member in set(dir(REAL_CLASSES[name])) - {"connect", "disconnect", *FROM_QT.get(name, ())}:
        found = inspect.getattr_static(REAL_CLASSES[name], member)
        if member.startswith("_"):
            continue
        if isinstance(found, DeclaredSignal):
            assert f"{member}({','.join(found.types)})" in listed("signals", key="signature")
        elif isinstance(found, Setting | property):
            assert member in listed("properties")
        else:
            assert member in listed("slots", "invokables") - listed("properties")


@pytest.fixture
def selector(scene):
    selector = slicer.qMRMLNodeComboBox()
    selector.nodeTypes = [VOLUME]
    selector.setMRMLScene(scene)
    yield selector
    selector.delete()


def test_a_stand_in_refuses_what_a_cpp_widget_would(selector):
    with pytest.raises(AttributeError):
        selector.setNodeTypes([VOLUME])
    with pytest.raises(AttributeError):
        selector.mine = 1
    with pytest.raises(AttributeError):
        selector.currentNode = None
    with pytest.raises(TypeError):
        selector.setCurrentNode(node=None)
    with pytest.raises(TypeError):
        selector.noneDisplay()
    with pytest.raises(AttributeError):
        selector.connect("currentNodeChanged()", print)


def test_a_selector_follows_the_scene(selector, scene):
    heard = []
    selector.connect("currentNodeChanged(vtkMRMLNode *)", heard.append)
    first, second = scene.AddNewNodeByClass(VOLUME), scene.AddNewNodeByClass(VOLUME)
    scene.AddNewNodeByClass("vtkMRMLModelNode")
    second.SetName("Inhale")
    box = selector.findChild("QComboBox")
    assert (box.count, box.itemText(1)) == (2, "Inhale")

    scene.RemoveNode(first)
    scene.Clear(False)
    assert heard == [first, second, None]


def test_a_selector_that_offers_none_waits_to_be_told(selector, scene):
    selector.noneEnabled = True
    heard = []
    selector.currentNodeChanged.connect(heard.append)
    volume = scene.AddNewNodeByClass(VOLUME)
    assert selector.currentNode() is None

    selector.findChild("QComboBox").currentIndex = 1
    selector.blockSignals(True)
    selector.setCurrentNode(None)
    assert (heard, selector.currentNode()) == ([volume], None)


def test_a_selector_leaves_out_hidden_nodes(selector, scene):
    volume = scene.AddNewNodeByClass(VOLUME)
    assert selector.currentNode() is volume
    volume.SetHideFromEditors(True)
    assert selector.currentNode() is None


def test_the_slider_and_its_number_agree():
    slider, heard = ctk.ctkSliderWidget(), []
    slider.singleStep, slider.minimum, slider.maximum = 0.5, -2, 2
    slider.connect("valueChanged(double)", heard.append)
    slider.findChild("QSlider").value = 1
    slider.value = 7
    assert heard == [-1.5, 2.0]
    assert slider.findChild("QSlider").value == 8
