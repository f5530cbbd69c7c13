"""One breath to play, where there is no recording: the phases of a 4D image, two volumes, or a single slice."""

from dataclasses import replace
from typing import Any

import numpy as np

from motionmodel.imaging import Roi
from motionmodel.motion import MotionState, PatientModel, Targets, Trajectories
from motionmodel.scene.annotations.carried import Carrier
from motionmodel.scene.annotations.drawn_on import KnownImages
from motionmodel.scene.annotations.phase_edits import edited_phases
from motionmodel.scene.inputs import phases_of
from motionmodel.scene.nodes.clock import add_player
from motionmodel.scene.nodes.image_refs import describe_frame
from motionmodel.scene.nodes.images import frame_count, go_to_frame, read_series
from motionmodel.scene.settings import TrackSettings
from motionmodel.scene.study import Study
from motionmodel.scene.tracked_cine import TrackedCine
from motionmodel.translation import tr as _

_STEPS = 16
_BREATH_S = 4.0
_CYCLE_PERCENT = 100 * np.arange(_STEPS) / _STEPS
_DEPTHS = np.sin(np.pi * _CYCLE_PERCENT / 100) ** 2
"""There and back again."""


class _Breath(Study):
    _states: list[MotionState]

    def state(self, step: int, ahead: bool = True) -> MotionState:
        return self._states[step]

    def depths(self) -> np.ndarray:
        return self.model.prior.depth(np.array([state.coefficients for state in self._states]))

    @property
    def abscissa(self) -> str:
        return _("One synthetic breath (%)")

    def _add_player(self, percents: np.ndarray) -> Any:
        return add_player(self._nodes, _("Synthetic breath"), percents, "%", len(percents) / _BREATH_S)

    def _locate(self, abscissae: np.ndarray) -> None:
        targets = Targets(self.model, self.carried.landmarks, self.carried.rois)
        found, ok = targets.locate(self._states), np.array([state.ok for state in self._states])
        self.setups = np.array([state.setup for state in self._states])
        self.paths = Trajectories(targets.labels, abscissae, 0.0, found.positions, 0 * found.radii95_mm, ok)
        self.choose_target()


class PhaseStudy(_Breath):
    """The volumes that a model was fitted to. Between the two of a pair, the path is straight."""

    def __init__(self, settings: TrackSettings, model: PatientModel, origins: KnownImages) -> None:
        super().__init__(settings)
        self.model, self._origins, self._carrier = model, origins, Carrier(settings)
        self.name = settings.image.GetName()
        self._edits: dict[int, Roi] = {}
        coefficients, count = model.phases, len(model.phases)
        self._abscissae: np.ndarray = 100 * np.arange(count) / count
        self._percents, self._phases = None, {phase: phase for phase in range(count)}
        if frame_count(settings.image) == count > 2:
            self.player = self.acquired_volume = settings.image
            self._percents = read_series(settings.image).phases_percent
            self._abscissae = 1.0 + np.arange(count) if self._percents is None else self._percents
        else:
            if count == 2:
                ends = np.argsort(model.prior.depth(model.phases)).tolist()
                first, second = model.phases[ends]
                self._phases = {0: ends[0], _STEPS // 2: ends[1]}
                coefficients, self._abscissae = first + np.outer(_DEPTHS, second - first), _CYCLE_PERCENT
            self.player = self._add_player(self._abscissae)
        certain = np.zeros((model.basis.rank,) * 2, np.float32), np.zeros(model.basis.size, np.float32)
        self._states = [MotionState(0, 0, own.astype(np.float32), *certain, np.eye(4), True, 1) for own in coefficients]
        self.update()

    def update(self) -> None:
        self.carried = self._carrier.carry(self._origins)
        self._locate(self._abscissae)
        self._edits = {}
        if self.target is not None:
            edits = edited_phases(self.paths.labels[self.target], list(phases_of(self._settings)))
            self._edits = {step: edits[phase] for step, phase in self._phases.items() if phase in edits}
            for step, roi in self._edits.items():
                self.paths.positions[step, self.target] = roi.centroid

    @property
    def abscissa(self) -> str:
        if self.acquired_volume is None:
            return super().abscissa
        return _("Volume") if self._percents is None else _("Phase (%)")

    def moment(self, step: int) -> str:
        if self.acquired_volume is not None:
            return describe_frame(self.acquired_volume, step)
        if len(self.model.phases) == 2:
            return _("{share:.0%} of the way to inhale").format(share=_DEPTHS[step])
        return _("volume {number} of {count}").format(number=step + 1, count=len(self._states))

    def phase_at(self, step: int) -> int | None:
        return self._phases.get(step)

    def drawn_at(self, step: int) -> Roi | None:
        return self._edits.get(step)

    def verdict(self, step: int) -> tuple[str, bool]:
        if step in self._edits:
            return _("edited by hand"), True
        if len(self.model.phases) == 2 and 0.01 < _DEPTHS[step] < 0.99:
            return _("inferred between the two"), False
        return _("followed by registration"), False


class SliceBreath(_Breath):
    """From the reference to the one slice that was tracked, which is the middle step, and back."""

    def __init__(self, settings: TrackSettings, tracked: TrackedCine) -> None:
        super().__init__(settings)
        self._tracked, self.cine, self.cine_node = tracked, tracked.cine, tracked.cine_node
        self.name, self.method, self.has_uncertainty = tracked.name, tracked.method, True
        self.player = self._add_player(_CYCLE_PERCENT)
        go_to_frame(self.player, _STEPS // 2)
        self.update()

    def update(self) -> None:
        """Call this after the tracked slice's own."""
        self.model, self.carried, seen = self._tracked.model, self._tracked.carried, self._tracked.state(0)
        self._states = [_part_of(seen, depth) for depth in _DEPTHS.tolist()]
        self._locate(_CYCLE_PERCENT)

    @property
    def axis_names(self) -> tuple[str, ...]:
        return self._tracked.axis_names

    @property
    def planned_setup(self) -> np.ndarray:
        return self._tracked.planned_setup

    def frame_at(self, step: int) -> int | None:
        return 0 if step == _STEPS // 2 else None

    def moment(self, step: int) -> str:
        return _("{share:.0%} of the way to the slice").format(share=_DEPTHS[step])

    def verdict(self, step: int) -> tuple[str, bool]:
        return super().verdict(step) if self.frame_at(step) is None else self._tracked.verdict(0)


def _part_of(state: MotionState, share: float) -> MotionState:
    """``share`` of the way from the reference to ``state``."""
    if local := state.local:
        at_rest, outlines = local.layout.points, local.outlines.copy()
        outlines[:, 1] = outlines[:, 0] + share * (outlines[:, 1] - outlines[:, 0])
        local = replace(local, positions=at_rest + share * (local.positions - at_rest), outlines=outlines)
    return replace(state, coefficients=share * state.coefficients, local=local)
