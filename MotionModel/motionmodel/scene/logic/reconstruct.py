"""What the panel holds, and the tasks that change it. Sorting needs no torch, so it runs in a thread."""

from collections.abc import Callable
from contextlib import ExitStack
from pathlib import Path
from typing import Any

import numpy as np
import slicer

from motionmodel.imaging import Series, Volume
from motionmodel.imaging.figures import Picture, Showing
from motionmodel.panels.host import Host
from motionmodel.panels.tasks import InThread, Task, steps
from motionmodel.panels.track.opening import read_headers
from motionmodel.phantom import Phantom, breathing
from motionmodel.phantom.acquisition import Acquisition, Protocol, acquire
from motionmodel.progress import Progress, silent
from motionmodel.reconstruction import Breathing, Reconstruction, Volumes, find_breathing, reconstruct, unsorted
from motionmodel.reconstruction.showing import breathing_chart, cross_plane
from motionmodel.scene import session
from motionmodel.scene.nodes.images import add_series, browser_of, fill_sequence, holder_of
from motionmodel.scene.nodes.lifetime import in_scene, remove_node

_TABLES = ("order.csv", "signal.csv", "quality.json")
_SAMPLE = Protocol(positions=20, frames=50, interval_s=0.25, pixel_mm=3.0)


def sample_scan(protocol: Protocol = _SAMPLE, progress: Progress = silent) -> Acquisition:
    """The phantom patient, breathing unevenly and coughing once."""
    breaths = breathing(protocol.times_s, irregularity=1.5, coughs_s=[protocol.times_s[-1] / 3])
    return acquire(Phantom(0), protocol, breaths, progress=progress)


class Work:
    """``breathing`` is there once slices are open, and ``result`` with its ``node`` once they are sorted."""

    def __init__(self, host: Host) -> None:
        self._host = host
        self.forget()

    def forget(self) -> None:
        self.breathing: Breathing | None = None
        self.result: Reconstruction | None = None
        self.node: Any = None
        self.notes: tuple[str, ...] = ()
        self._source: Path | None = None

    def open(self, path: Path) -> Task:
        from motionmodel.io.images import require_geometry
        from motionmodel.workflows.reconstructing import open_slices

        if (stack := (yield from read_headers(self._host, path, "slices", open_slices))) is not None:
            require_geometry(stack.outline())
            yield from self.take(stack.read)
            self._source, self.notes = path, stack.notes

    def take(self, read: Callable[[Progress], Series]) -> Task:
        """Start again on the slices that ``read`` gives. An earlier 4D image stays in the scene."""
        found = yield InThread("Reading", lambda progress: find_breathing(read(progress), progress=progress))
        self.forget()
        self.breathing, self._unsorted = found, unsorted(found.slab)

    def correct(self, change: Callable[[Breathing], Breathing]) -> Task:
        """Change the end-exhales. A 4D image that was sorted by the old ones is no longer shown or saved."""
        if (present := self.breathing) is not None:
            self.breathing = yield InThread("Aligning the positions", lambda _: change(present))
            self.result = None

    def sort(self, method: str, volumes: Volumes) -> Task:
        if (found := self.breathing) is None:
            return
        result = yield InThread("Sorting", lambda progress: reconstruct(found, method, volumes, progress))
        sequence = slicer.vtkMRMLSequenceNode()
        yield from steps("Loading", fill_sequence(sequence, result.image))
        if in_scene(self.node) and self.node is not session.current().settings.image:
            for node in (browser_of(self.node), holder_of(self.node), self.node):
                remove_node(node)
        self.result, self.node = result, add_series(result.image, "Sorted 4D image", sequence)

    def save(self, path: Path, with_tables: bool) -> Task:
        from motionmodel.workflows.reconstructing import Outputs, write_outputs

        stem = path.name.removesuffix(".nrrd").removesuffix(".seq")
        others = [path.with_name(f"{stem}-{name}") for name in _TABLES] if with_tables else []
        taken = ", ".join(other.name for other in others if other.exists())
        if (result := self.result) is None or (taken and not self._host.confirm(f"Replace {taken}?")):
            return

        def write(_: Progress) -> None:
            with ExitStack() as stack:
                write_outputs(Outputs(path, *others).staged(stack, [self._source]), result)

        yield InThread("Saving", write)

    def send(self) -> None:
        """Make the result Motion Track's 3D image. While it is that, sorting again does not replace it."""
        if self.result is not None:
            node = self.node if in_scene(self.node) else add_series(self.result.image, "Sorted 4D image")
            self._host.select_module("MotionTrack")
            session.current().choose(image=node, second_image=None)
            session.current().show_image(node)
            self.node = node

    def showing(self, place: int, frame: int, volume: int, cut: int) -> Showing:
        """A frame of ``slab.watched[place]``, and one cut through the unsorted slices and through a volume."""
        assert self.breathing is not None
        position, used = self.breathing.slab.watched[place], np.zeros(0, int)
        window = tuple(np.percentile(self._unsorted.data[:, ::4, ::4], (1, 99)).tolist())
        images = {"Frame": Volume(position.frames[frame][None], position.grid)}
        images["Unsorted"] = cross_plane(self._unsorted, cut)
        if self.result is not None:
            images["Sorted"] = cross_plane(self.result.image.images[volume], cut)
            used = self.result.sorting.frames[:, place : place + 1].ravel()
        pictures = [Picture(title, image, window) for title, image in images.items()]
        return Showing(pictures, breathing_chart(self.breathing, place, frame, used), {})
