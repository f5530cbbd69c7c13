"""Motion that can be played: what the views, the plot and the card need to know of it, whatever it came from."""

from abc import ABC, abstractmethod
from dataclasses import replace
from typing import Any

import numpy as np

from motionmodel.imaging import Grid, Roi, Series
from motionmodel.methods.table import DEFAULT
from motionmodel.motion import MotionState, PatientModel, Trajectories
from motionmodel.scene.annotations.carried import Carried
from motionmodel.scene.annotations.structures import target_of
from motionmodel.scene.nodes.lifetime import Transients
from motionmodel.scene.settings import TrackSettings
from motionmodel.translation import tr as _

AXES = ("L–R", "A–P", "S–I")


class Study(ABC):
    """Its steps are frames, phases, samples of a trace or parts of a synthetic breath.

    Attributes:
        name: Of the node that it came from.
        player: The node whose sequence browser is its clock.
        carried: The structures, on the reference.
        paths: Of the landmarks and then the regions, at each step. ``times_s`` holds what ``abscissa`` names.
        setups: (steps, 4, 4) where the model is in the room.
        target: The index in ``paths`` of the target. None if there is none, or if it cannot be followed.
        cine, cine_node: The acquired frames, if there are any.
        acquired_volume: The node of a 4D image whose phases are the steps. Otherwise volumes are synthetic.
        before: Where the targets were before any correction by hand, if there is one.
    """

    name: str
    model: PatientModel
    player: Any
    carried: Carried
    paths: Trajectories
    setups: np.ndarray
    target: int | None = None
    cine: Series | None = None
    cine_node: Any = None
    acquired_volume: Any = None
    before: Trajectories | None = None
    method = DEFAULT
    has_uncertainty = False

    def __init__(self, settings: TrackSettings) -> None:
        self._settings, self._nodes = settings, Transients()

    @abstractmethod
    def update(self) -> None:
        """Catch up with the structures and the settings."""

    @abstractmethod
    def state(self, step: int, ahead: bool = True) -> MotionState:
        """At the horizon of ``paths``, or else at the step's own moment."""

    @abstractmethod
    def depths(self) -> np.ndarray:
        """Of the breath, at each step."""

    @abstractmethod
    def moment(self, step: int) -> str:
        """What a view calls the step."""

    @property
    def abscissa(self) -> str:
        return _("Time (s)")

    @property
    def is_timed(self) -> bool:
        """Whether the steps are moments of a recording. Otherwise they go round one breath."""
        return False

    @property
    def axis_names(self) -> tuple[str, ...]:
        """What to call motion along L, P and S. The name is empty for an axis that nothing was seen of."""
        return AXES

    @property
    def planned_setup(self) -> np.ndarray:
        """Where the plan's own volumes are in the room."""
        return np.eye(4)

    @property
    def left_out(self) -> list[str]:
        return list(self.carried.left_out.values())

    def frame_at(self, step: int) -> int | None:
        """The frame of the cine that was acquired at a step, if any was."""
        return None

    def phase_at(self, step: int) -> int | None:
        """The model's phase that a step shows, if it shows one."""
        return None

    def plane_at(self, step: int) -> Grid | None:
        return self.cine.images[self.frame_at(step) or 0].grid if self.cine else None

    def drawn_at(self, step: int) -> Roi | None:
        """The user's own contour of the target at a step, which takes the place of the carried one."""
        return None

    def verdict(self, step: int) -> tuple[str, bool]:
        """How the target's position at a step is known, and whether that calls for care."""
        return _("synthetic"), False

    def choose_target(self) -> None:
        chosen, labels = target_of(self._settings), self.paths.labels
        self.target = labels.index(chosen.name) if chosen and chosen.name in labels else None

    def displacements(self, paths: Trajectories) -> Trajectories:
        """``paths`` from each target's place in the reference, without the set-up."""
        at_rest = np.vstack([self.carried.landmarks.points, *(roi.centroid for roi in self.carried.rois)])
        placed = at_rest @ self.setups[:, :3, :3].transpose(0, 2, 1) + self.setups[:, None, :3, 3]
        return replace(paths, positions=paths.positions - placed)

    def remove(self) -> None:
        self._nodes.remove()
