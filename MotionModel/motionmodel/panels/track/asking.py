"""Asking the user for what a patient's files do not say. Each gives None if they would rather not."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

from motionmodel.errors import InputError
from motionmodel.imaging import Series
from motionmodel.imaging.grid import PLANE_AXES
from motionmodel.io.overrides import Overrides
from motionmodel.panels import dialogs
from motionmodel.panels.host import Host
from motionmodel.scene.logic.tasks import InThread, Task
from motionmodel.scene.nodes.image_refs import describe_frame
from motionmodel.scene.nodes.images import frame_count
from motionmodel.translation import tr as _

if TYPE_CHECKING:
    from motionmodel.io.inventory import Item

READING = _("Reading")

_NOT_KNOWN, _NONE = _("not known"), _("None")
_PIXEL_SIZE, _PLANE, _INTERVAL = _("Pixel size"), _("Plane"), _("Frame interval")
_FIND_PLAN, _PHOTONS = _("Choose its RTPLAN…"), _("This is a photon dose")
_ROLES = {
    "cine": (_("Cine"), ("cine", "multislice")),
    "image": (_("3D image"), ("volumes", "volume", "model")),
    "second_image": (_("Second volume"), ("volume",)),
    "setup": (_("Set-up"), ("transform",)),
    "trace": (_("Breathing trace"), ("trace",)),
    "result": (_("Earlier result"), ("result",)),
    "segmentation": (_("Contours"), ("contours",)),
    "landmarks": (_("Landmarks"), ("landmarks",)),
    "dose": (_("Dose"), ("dose",)),
}
_ONLY_IF_ASKED = ("second_image", "setup", "result")
"""Nothing in a folder says that these are meant, and they change every figure."""


def choose_inputs(host: Host, folder: Path, items: Sequence[Item]) -> dict[str, Item] | None:
    """What to open of a folder, by role. The user is asked once, and only where there is a choice."""
    is_4d = any(item.kind == "volumes" for item in items)
    # The average and the MIP that come with a 4D-CT are no rivals to it.
    items = [item for item in items if not (is_4d and item.kind == "volume")]
    offered = {role: [item for item in items if item.kind in kinds] for role, (_title, kinds) in _ROLES.items()}
    offered["second_image"] = offered["second_image"] if len(offered["second_image"]) > 1 else []
    chosen = {role: own[0] for role, own in offered.items() if len(own) == 1 and role not in _ONLY_IF_ASKED}
    texts = {
        role: {": ".join(filter(None, (item.series, item.summary))): item for item in own}
        for role, own in offered.items()
        if own and role not in chosen
    }
    if not texts:
        return chosen
    fields = {_ROLES[r][0]: [_NONE, *own] if r in _ONLY_IF_ASKED else [*own, _NONE] for r, own in texts.items()}
    question = _("{name} holds more than one of some things. Choose what to use.").format(name=folder.name)
    if (answers := dialogs.ask_values(host.main_window(), question, fields)) is None:
        return None
    return chosen | {role: own[text] for role, own in texts.items() if (text := answers[_ROLES[role][0]]) != _NONE}


def is_same_patient(host: Host) -> bool | None:
    another, same = _("Another patient: put the present one away"), _("The same patient: keep the rest")
    answers = dialogs.ask_values(
        host.main_window(), _("Images are open already."), {_("These are of"): [another, same]}
    )
    return None if answers is None else same in answers.values()


def drawn_frame(host: Host, path: Path, cine: Any) -> int | None:
    frames = [describe_frame(cine, frame) or cine.GetName() for frame in range(frame_count(cine))]
    question = _("{name} was drawn on a frame that cannot be told from this cine's others.").format(name=path.name)
    answers = dialogs.ask_values(host.main_window(), question, {_("Drawn on"): frames})
    return frames.index(answers[_("Drawn on")]) if answers else None


def read_headers(
    host: Host, path: Path, role: str, opener: Callable[..., Any] | None = None, series: str | None = None
) -> Task:
    """The series, once the user has said whatever its files do not.

    ``opener`` stands in for ``open_series``.
    """
    from motionmodel.io.folders import SeveralSeriesError
    from motionmodel.io.images import open_series

    def read(given: Overrides) -> InThread:
        return InThread(READING, lambda progress: (opener or open_series)(path, given, progress))

    window, given = host.main_window(), Overrides(series=series)
    try:
        stack = yield read(given)
    except SeveralSeriesError as several:
        names = {f"{choice.name}: {choice.summary}": choice.name for choice in several.choices}
        question = _("{name} holds several series.").format(name=path.name)
        if (answers := dialogs.ask_values(window, question, {_("Series"): list(names)})) is None:
            return None
        stack = yield read(given := Overrides(series=names[answers[_("Series")]]))
    if asked := _question(stack.outline(), role):
        if (answers := dialogs.ask_values(window, asked[0].format(name=path.name), asked[1])) is None:
            return None
        if 0 in answers.values():
            said = _("{path} was not opened. Open it again, and give a value for each thing it asks.")
            raise InputError(said.format(path=path))
        plane = answers.get(_PLANE, _NOT_KNOWN)
        given = replace(given, spacing_mm=answers.get(_PIXEL_SIZE), interval_s=answers.get(_INTERVAL))
        stack = yield read(replace(given, plane=None if plane == _NOT_KNOWN else plane))
    _check_kind(stack.outline(), role, path)
    return stack


def _question(series: Series, role: str) -> tuple[str, dict[str, Any]] | None:
    """What to tell the user, and the fields to ask for, if the files lack something."""
    missing, fields, text = series.source.missing, dict[str, Any](), _("{name} does not give all that is needed.")
    if "spacing" in missing:
        fields[_PIXEL_SIZE] = "mm"
    if "orientation" in missing:
        fields[_PLANE] = [_NOT_KNOWN, *PLANE_AXES]
        text += " " + _("The plane matters only with a 3D image.")
    if role == "cine" and series.kind == "volume":
        fields[_INTERVAL] = "s"
        text = _("{name} looks like one 3D volume. If its slices are the frames of a cine, give the time between them.")
    if series.kind in ("cine", "multislice") and len(series) > 1 and series.times_s is None:
        fields[_INTERVAL] = "s"
    return (text, fields) if fields else None


def _check_kind(series: Series, role: str, path: Path) -> None:
    if role in ("slices", ""):
        return  # Sorting has its own, more exact, messages.
    flat, said = series.images[0].grid.is_slice, ""
    if role == "cine" and not flat:
        said = _("{path} is a 4D image, not a cine. Open it as the 3D image.")
    elif role != "cine" and series.kind == "multislice":
        said = _("{path} holds unsorted slices. Make a 4D image of them in Motion Reconstruct first.")
    elif role != "cine" and flat:
        said = _("{path} is 2D, and a volume is needed here. Open it as the cine.")
    if said:
        raise InputError(said.format(path=path))


def read_photon_dose(host: Host, path: Path) -> Task:
    """The dose, once its plan or the user has said that it is of photons."""
    from motionmodel.io.dicom.rt_dose import UnconfirmedPhotonsError, read_dose

    with suppress(UnconfirmedPhotonsError):
        return (yield InThread(READING, lambda _progress: read_dose(path)))
    window = host.main_window()
    question = _(
        "The RTPLAN of {name} was not found. It may be a dose of protons or ions, for which this estimate would be "
        "wrong."
    )
    if (
        answers := dialogs.ask_values(window, question.format(name=path.name), {_("Go on"): [_FIND_PLAN, _PHOTONS]})
    ) is None:
        return None
    if _PHOTONS in answers.values():
        return (yield InThread(READING, lambda _progress: read_dose(path, photons=True)))
    if (plan := dialogs.ask_file(window, _("Open its RTPLAN"))) is None:
        return None
    return (yield InThread(READING, lambda _progress: read_dose(path, plan)))
