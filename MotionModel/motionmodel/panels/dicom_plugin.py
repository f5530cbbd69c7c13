"""Cines, multi-slice scans, 4D images and RT objects for Slicer's DICOM browser, through our own reader.

See Modules/Scripted/DICOMLib/DICOMPlugin.py and DICOMUtils.py in Slicer's source.
"""

from __future__ import annotations

from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
import slicer
from DICOMLib import DICOMLoadable, DICOMPlugin

from motionmodel.errors import InputError
from motionmodel.panels.desktop import DesktopHost, when_idle
from motionmodel.panels.first_run import ensure_installed
from motionmodel.panels.tasks import TaskRunner
from motionmodel.scene.logic.tasks import InThread, Task, steps
from motionmodel.translation import tr as _

if TYPE_CHECKING:
    from motionmodel.imaging import Series
    from motionmodel.io.lazy_series import LazySeries
    from motionmodel.progress import Progress

_IMAGES_CONFIDENCE = 1.01
"""Above Slicer's scalar volumes (0.5), sequences (0.7, 0.85) and multi-volumes (1)."""
_RT_CONFIDENCE = 0.6
"""Above a dose read as a plain image (0.5), and below SlicerRT (1), which keeps its objects where it is installed."""
_OFFERED_CONFIDENCE = 0.1
_SHORTEST_BREATH_S = 2.0
_IMAGE_MODALITIES = ("MR", "CT", "US", "PT")
_RT_MODALITIES = ("RTSTRUCT", "RTDOSE", "RTPLAN", "REG")


@dataclass(eq=False)
class _Acquisition:
    """What one or more series make together. ``open`` takes their UIDs, joined by commas."""

    kind: str
    open: Callable[[str], Any]
    confidence: float
    notes: Sequence[str]
    loadables: dict[str, Any] = field(default_factory=dict)
    outcome: Any = None
    waiting: set[str] = field(default_factory=set)


class MotionDicomPlugin(DICOMPlugin):
    """Slicer chooses a reader for each series by itself, so an acquisition has a loadable for each of its series.

    The first of them to be loaded loads all that are ticked.
    """

    def __init__(self) -> None:
        super().__init__()
        self.loadType = "MotionModel"
        self.tags |= {"position": "0020,0032", "numberOfFrames": "0028,0008"}
        self._host = DesktopHost()
        self._runner = TaskRunner(self._host)
        self._rt_files: list[Path] = []

    def examine(self, series: Sequence[Sequence[str]]) -> list[Any]:
        # Slicer calls this if examineForImport finds nothing. Overriding that instead would read the files twice.
        modalities = [(files, self._value(files[0], "modality")) for files in series if files]
        rt_objects = [
            self._rt_loadable(files, modality) for files, modality in modalities if modality in _RT_MODALITIES
        ]
        images = [files for files, modality in modalities if modality in _IMAGE_MODALITIES]
        # Contours that go to Motion Track need their volume there too. Any other volume is Slicer's to load.
        with_volumes = bool(rt_objects) and "DicomRtImportExportPlugin" not in slicer.modules.dicomPlugins
        return [*self._image_loadables(images if with_volumes else self._moving(images), with_volumes), *rt_objects]

    def load(self, loadable: Any) -> Any:
        if (acquisition := loadable.acquisition) is None:
            if not self._rt_files:
                when_idle(self._open_rt_objects)
            self._rt_files += map(Path, loadable.files)
            return True
        if loadable.uid not in acquisition.waiting:
            ticked = [uid for uid, each in acquisition.loadables.items() if each.selected or each is loadable]
            acquisition.waiting, acquisition.outcome = set(ticked), None
            with self._host.showing_errors():
                acquisition.outcome = self._runner.run(self._loading(loadable, ",".join(ticked)))
        acquisition.waiting.remove(loadable.uid)
        return acquisition.outcome

    def _value(self, file: str, tag: str) -> str:
        return slicer.dicomDatabase.fileValue(file, self.tags[tag])

    def _loadable(self, files: Sequence[str], what: str, confidence: float, acquisition: _Acquisition | None) -> Any:
        loadable = DICOMLoadable()
        loadable.files, loadable.uid = list(files), self._value(files[0], "seriesInstanceUID")
        loadable.name, loadable.tooltip = self.defaultSeriesNodeName(loadable.uid), what
        loadable.confidence, loadable.selected, loadable.acquisition = confidence, True, acquisition
        return loadable

    def _rt_loadable(self, files: Sequence[str], modality: str) -> Any:
        return self._loadable(files, _("{modality} for Motion Track").format(modality=modality), _RT_CONFIDENCE, None)

    def _moving(self, series: Sequence[Sequence[str]]) -> list[Sequence[str]]:
        """Those that show some place more than once. The database knows, so an ordinary scan's files are not read."""
        places = [[self._value(file, "position") for file in files] for files in series]
        visits = Counter(place for each in places for place in each)
        return [
            files
            for files, own in zip(series, places, strict=True)
            if max(map(visits.__getitem__, own)) > 1 or self._value(files[0], "numberOfFrames") not in ("", "1")
        ]

    def _image_loadables(self, series: Sequence[Sequence[str]], with_volumes: bool) -> Iterator[Any]:
        files_of = {self._value(files[0], "seriesInstanceUID"): files for files in series}
        paths = [Path(file) for files in series for file in files]
        titles = {
            "cine": _("A cine, for Motion Track"),
            "multislice": _("A multi-slice scan, for Motion Reconstruct"),
            "volumes": _("A 4D image, for Motion Track"),
        } | ({"volume": _("A volume, for Motion Track")} if with_volumes else {})

        def reading() -> Task:
            return (yield InThread("", partial(_acquisitions, paths)))

        for uids, acquisition in self._runner.run(reading()) if paths else ():
            for uid in uids if acquisition.kind in titles else ():
                loadable = self._loadable(files_of[uid], titles[acquisition.kind], acquisition.confidence, acquisition)
                acquisition.loadables[uid], loadable.warning = loadable, " ".join(acquisition.notes)
                yield loadable

    def _loading(self, loadable: Any, uids: str) -> Task:
        from motionmodel.scene import session
        from motionmodel.scene.display.views import offer_to_user
        from motionmodel.scene.nodes.images import add_series, browser_of, fill_sequence

        path, lazy = Path(loadable.files[0]).parent, loadable.acquisition.open(uids)
        if loadable.acquisition.kind == "multislice":
            when_idle(lambda: self._open_slices(path, lazy))
            return True
        # Only a series that the user picked can lack this. The defaults ask nothing, since scripts load them too.
        if "spacing" in lazy.source.missing:
            lazy = (yield from self._completed(path, lazy, "")) if ensure_installed(self._host) else None
            if lazy is None:
                return None
        series, sequence = (yield InThread("", lazy.read)), slicer.vtkMRMLSequenceNode()
        if len(series) > 1:
            yield from steps("", fill_sequence(sequence, series))
        # A phase's own description, such as "0.0%", would be wrong for nine phases in ten.
        name = _("4D {modality}").format(modality=series.source.modality) if "," in uids else loadable.name
        node = add_series(series, name, sequence)
        self.addSeriesInSubjectHierarchy(loadable, node)
        offer_to_user(node)
        if (browser := browser_of(node)) is not None:
            slicer.modules.sequences.showSequenceBrowser(browser)
        work, role = session.current(), "cine" if series.kind == "cine" else "image"
        if getattr(work.settings, role) is None:  # Looking at another scan must not change the work in hand.
            work.choose(**{role: node})
        return node

    def _completed(self, path: Path, lazy: LazySeries, role: str) -> Task:
        """The series, once the user has said whatever its files do not. None if they would rather not."""
        from motionmodel.io.lazy_series import overridden
        from motionmodel.panels.track.asking import read_headers

        return (
            yield from read_headers(self._host, path, role, lambda _path, given, _progress: overridden(lazy, given))
        )

    def _open_slices(self, path: Path, lazy: LazySeries) -> None:
        def opening() -> Task:
            if (slices := (yield from self._completed(path, lazy, "slices"))) is not None:
                yield from panel.logic.open(path, slices)

        panel = self._host.panel_of("MotionReconstruct")
        with self._host.showing_errors():
            if ensure_installed(self._host):
                panel.start_on(opening())

    def _open_rt_objects(self) -> None:
        files, self._rt_files = self._rt_files, []
        with self._host.showing_errors():
            self._host.panel_of("MotionTrack").open_files(files)


def _acquisitions(paths: Sequence[Path], progress: Progress) -> list[tuple[list[str], _Acquisition]]:
    """Each acquisition, after the UIDs of its series. What we cannot read is left out."""
    from motionmodel.io.dicom.series import DicomFolder

    found = []
    try:
        folder = DicomFolder(paths[0].parent, paths, progress)
    except (InputError, OSError):
        return []
    for name, _summary, opener in folder.choices():
        try:
            outline = (lazy := opener()).outline()
        except InputError:
            continue
        acquisition = _Acquisition(outline.kind, folder.named, _confidence(outline), lazy.notes)
        found.append((folder.members(name), acquisition))
    return found


def _confidence(outline: Series) -> float:
    """A scan of one heartbeat, or one with no pixel size, is offered but left to Slicer."""
    times_s = outline.times_s if outline.images[0].grid.is_slice else None
    is_brief = times_s is not None and max(np.ptp(times_s[each]) for each in outline.positions) < _SHORTEST_BREATH_S
    return _OFFERED_CONFIDENCE if is_brief or "spacing" in outline.source.missing else _IMAGES_CONFIDENCE
