"""Motion Reconstruct's slices, and the tasks that sort them. Sorting needs no torch, so it runs in a thread."""

from collections.abc import Callable, Sequence
from contextlib import ExitStack
from pathlib import Path
from typing import Any

import numpy as np
import slicer

from motionmodel.imaging import Series, Volume
from motionmodel.imaging.figures import Picture, Showing
from motionmodel.io.lazy_series import LazySeries
from motionmodel.phantom import Phantom, breathing
from motionmodel.phantom.acquisition import Acquisition, Protocol, acquire
from motionmodel.progress import Progress, silent
from motionmodel.reconstruction import (
    DEFAULT_METHOD,
    Breathing,
    Reconstruction,
    Volumes,
    find_breathing,
    reconstruct,
    unsorted,
)
from motionmodel.reconstruction.showing import breathing_chart, cross_plane
from motionmodel.scene import session
from motionmodel.scene.logic.tasks import InThread, Runner, Task, steps
from motionmodel.scene.nodes.images import add_series, browser_of, fill_sequence, holder_of
from motionmodel.scene.nodes.lifetime import in_scene, remove_node
from motionmodel.translation import tr as _

_TABLES = ("order.csv", "signal.csv", "quality.json")
_SAMPLE = Protocol(positions=20, frames=50, interval_s=0.25, pixel_mm=3.0)


def sample_scan(protocol: Protocol = _SAMPLE, progress: Progress = silent) -> Acquisition:
    """The phantom patient, breathing unevenly and coughing once."""
    breaths = breathing(protocol.times_s, irregularity=1.5, coughs_s=[protocol.times_s[-1] / 3])
    return acquire(Phantom(0), protocol, breaths, progress=progress)


def tables_beside(path: Path) -> list[Path]:
    """Where the order, signal and quality of a 4D image go."""
    stem = path.name.removesuffix(".nrrd").removesuffix(".seq")
    return [path.with_name(f"{stem}-{name}") for name in _TABLES]


class ReconstructLogic:
    """``breathing`` is there once slices are open, and ``result`` with its ``node`` once they are sorted."""

    def __init__(self, run: Runner) -> None:
        self._run = run
        self.forget()

    def forget(self) -> None:
        self.breathing: Breathing | None = None
        self.result: Reconstruction | None = None
        self.node: Any = None
        self.notes: tuple[str, ...] = ()
        self._source: Path | None = None

    def reconstruct(self, slices: Path, method: str = DEFAULT_METHOD, volumes: Volumes | None = None) -> Any:
        """Sort the slices in a file or folder, and return the node of the 4D image. Raises ``InputError``."""
        from motionmodel.workflows.reconstructing import open_slices

        self._run(self.open(Path(slices), open_slices(Path(slices))))
        self._run(self.sort(method, volumes or Volumes()))
        return self.node

    def open(self, path: Path, slices: LazySeries) -> Task:
        from motionmodel.io.images import require_geometry

        require_geometry(slices.outline())
        yield from self.take(slices.read)
        self._source, self.notes = path, slices.notes

    def take(self, read: Callable[[Progress], Series]) -> Task:
        """Start again on the slices that ``read`` gives. An earlier 4D image stays in the scene."""
        found = yield InThread(_("Reading"), lambda progress: find_breathing(read(progress), progress=progress))
        self.forget()
        self.breathing, self._unsorted = found, unsorted(found.slab)

    def correct(self, change: Callable[[Breathing], Breathing]) -> Task:
        """Change the end-exhales. A 4D image that was sorted by the old ones is no longer shown or saved."""
        if (present := self.breathing) is not None:
            self.breathing = yield InThread(_("Aligning the positions"), lambda _: change(present))
            self.result = None

    def sort(self, method: str, volumes: Volumes) -> Task:
        if (found := self.breathing) is None:
            return
        result = yield InThread(_("Sorting"), lambda progress: reconstruct(found, method, volumes, progress))
        sequence = slicer.vtkMRMLSequenceNode()
        yield from steps(_("Loading"), fill_sequence(sequence, result.image))
        if in_scene(self.node) and self.node is not session.current().settings.image:
            for node in (browser_of(self.node), holder_of(self.node), self.node):
                remove_node(node)
        self.result, self.node = result, add_series(result.image, _("Sorted 4D image"), sequence)

    def save(self, path: Path, tables: Sequence[Path] = ()) -> Task:
        """``tables`` are none, or ``tables_beside(path)``."""
        from motionmodel.workflows.reconstructing import Outputs, write_outputs

        if (result := self.result) is None:
            return

        def write(_: Progress) -> None:
            with ExitStack() as stack:
                write_outputs(Outputs(path, *tables).staged(stack, [self._source], overwrite=True), result)

        yield InThread(_("Saving"), write)

    def send(self) -> None:
        """Make the result Motion Track's 3D image. While it is that, sorting again does not replace it."""
        if self.result is not None:
            node = self.node if in_scene(self.node) else add_series(self.result.image, _("Sorted 4D image"))
            session.current().choose(image=node, second_image=None)
            session.current().show_image(node)
            self.node = node

    def showing(self, place: int, frame: int, volume: int, cut: int) -> Showing:
        """A frame of ``slab.watched[place]``, and one cut through the unsorted slices and through a volume."""
        assert self.breathing is not None
        position, used = self.breathing.slab.watched[place], np.zeros(0, int)
        window = tuple(np.percentile(self._unsorted.data[:, ::4, ::4], (1, 99)).tolist())
        images = {_("Frame"): Volume(position.frames[frame][None], position.grid)}
        images[_("Unsorted")] = cross_plane(self._unsorted, cut)
        if self.result is not None:
            images[_("Sorted")] = cross_plane(self.result.image.images[volume], cut)
            used = self.result.sorting.frames[:, place : place + 1].ravel()
        pictures = [Picture(title, image, window) for title, image in images.items()]
        return Showing(pictures, breathing_chart(self.breathing, place, frame, used), {})
