"""Asking the user for a file, a folder or some values. Each gives None if the user cancels."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import qt

from motionmodel.errors import InputError
from motionmodel.panels import controls


def open_outside(path: Path) -> None:
    """Show a file or folder in the program that the system has for it."""
    if not (path.exists() and qt.QDesktopServices.openUrl(qt.QUrl.fromLocalFile(str(path)))):
        raise InputError(f"{path} could not be shown from here. Open it yourself, if it is still there.")


def ask_file(parent: Any, title: str) -> Path | None:
    name = qt.QFileDialog.getOpenFileName(parent, title)
    return Path(name) if name else None


def ask_files(parent: Any, title: str) -> list[Path]:
    return [Path(name) for name in qt.QFileDialog.getOpenFileNames(parent, title)]


def ask_folder(parent: Any, title: str) -> Path | None:
    name = qt.QFileDialog.getExistingDirectory(parent, title)
    return Path(name) if name else None


def ask_new_file(parent: Any, title: str, kind: str, suffix: str) -> Path | None:
    """The dialog adds the suffix itself, so that it can ask before a file is replaced."""
    dialog = qt.QFileDialog(parent, title, "", f"{kind} (*.{suffix})")
    dialog.acceptMode = qt.QFileDialog.AcceptSave
    dialog.defaultSuffix = suffix
    path = Path(dialog.selectedFiles()[0]) if dialog.exec_() else None
    dialog.deleteLater()
    return path


def ask_values(parent: Any, question: str, fields: Mapping[str, str | Sequence[str]]) -> dict[str, Any] | None:
    """Ask for a number in a unit, or for one of several texts, under each caption."""
    dialog = qt.QDialog(parent)
    dialog.windowTitle = "MotionModel"
    form, editors = qt.QFormLayout(dialog), {}
    form.addRow(controls.label(question))
    for caption, kind in fields.items():
        if isinstance(kind, str):
            editors[caption] = controls.required_number(kind)
        else:
            editors[caption] = qt.QComboBox()
            editors[caption].addItems(list(kind))
        form.addRow(f"{caption}:", editors[caption])
    buttons = qt.QDialogButtonBox()
    buttons.setStandardButtons(qt.QDialogButtonBox.Ok | qt.QDialogButtonBox.Cancel)
    buttons.connect("accepted()", lambda: dialog.accept())
    buttons.connect("rejected()", lambda: dialog.reject())
    form.addRow(buttons)
    accepted = dialog.exec_()
    answers = {key: e.value if isinstance(fields[key], str) else e.currentText for key, e in editors.items()}
    dialog.deleteLater()
    return answers if accepted else None
