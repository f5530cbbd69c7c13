"""What every module shares: Reload, installing packages, translation and the sample."""

import os
import sys
import zipfile

import pytest
import qt
import slicer

from motionmodel.panels import packages
from motionmodel.panels.module import MODULES


@pytest.mark.parametrize("name", [module.name for module in MODULES])
def test_reload_reads_the_panel_again_and_offers_no_installation(desktop, name):
    old = desktop.select_module(name)
    slicer.util.getModuleWidget(name).onReload()
    desktop.settle()
    new = slicer.util.getModuleWidget(name).opened.panel
    assert type(new) is not type(old)
    assert new.widget.visible
    assert not [
        button for button in desktop.window.findChildren("QPushButton") if button.visible and "Install" in button.text
    ]
    desktop.select_module("Data")
    assert not slicer.util.findChild(desktop.window, "DataProbeCollapsibleWidget").collapsed


def test_an_installation_has_one_question_and_one_progress_dialog(desktop, tmp_path, monkeypatch):
    with zipfile.ZipFile(tmp_path / "needy-1.0-py3-none-any.whl", "w") as wheel:
        wheel.writestr("needy.py", "")
        wheel.writestr("needy-1.0.dist-info/METADATA", "Metadata-Version: 2.1\nName: needy\nVersion: 1.0\n")
        wheel.writestr("needy-1.0.dist-info/WHEEL", "Wheel-Version: 1.0\nRoot-Is-Purelib: true\nTag: py3-none-any\n")
        wheel.writestr("needy-1.0.dist-info/RECORD", "")
    (site := tmp_path / "site").mkdir()
    monkeypatch.setattr(sys, "path", [*sys.path, str(site)])
    pip = {"NO_INDEX": "1", "FIND_LINKS": tmp_path, "TARGET": site, "CONFIG_FILE": os.devnull}
    for name, value in pip.items():
        monkeypatch.setenv(f"PIP_{name}", str(value))
    monkeypatch.setitem(packages.REQUIREMENTS, "needy", "needy>=1")
    counts = []

    def count_dialogs():
        counts.append(sum(each.visible and each.inherits("QDialog") for each in slicer.app.topLevelWidgets()))

    desktop.select_module("MotionReconstruct")
    questions = desktop.answer_box()
    timer = qt.QTimer()
    timer.connect("timeout()", lambda: questions and count_dialogs())
    timer.start(20)
    button = desktop.button("Install…")
    desktop.click(button)
    desktop.wait_until(lambda: not button.visible)
    timer.stop()
    assert ["needy" in question for question in questions] == [True]
    assert max(counts) == 1
    assert (site / "needy.py").is_file()


def test_slicers_translator_reaches_our_text(desktop, monkeypatch):
    asked = []
    monkeypatch.setattr(slicer.i18n, "translate", lambda context, text: asked.append(context) or f"«{text}»")
    monkeypatch.setitem(packages.REQUIREMENTS, "needy", "needy>=1")
    desktop.select_module("MotionReconstruct")
    assert slicer.util.getModuleWidget("MotionReconstruct").opened.set_up.label.text.startswith("«Some Python")
    assert "panels.first_run" in asked


def test_the_sample_is_made_behind_a_progress_bar(desktop):
    panel, stages = desktop.select_module("MotionTrack"), []
    desktop.select_module("SampleData")
    timer = qt.QTimer()
    timer.connect("timeout()", lambda: stages.append(panel.tasks.bar.visible))
    timer.start(50)
    desktop.click("Phantom patient")
    desktop.wait_until(lambda: panel.session.settings.cine is not None and not panel.tasks.running)
    timer.stop()
    assert sum(stages) > 5


@pytest.mark.parametrize("name", [module.name for module in MODULES])
def test_the_self_test_passes(desktop, name):
    desktop.select_module(name)
    slicer.selfTests[name]()
