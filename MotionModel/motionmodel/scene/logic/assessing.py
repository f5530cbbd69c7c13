"""Keeping the clinical assessment in step with the scene. No figure outlives what it came from."""

import numpy as np

from motionmodel.clinical import tables
from motionmodel.clinical.assessment import Assessment
from motionmodel.clinical.case import Case
from motionmodel.clinical.gating import Gate
from motionmodel.errors import InputError
from motionmodel.progress import Progress
from motionmodel.scene import decisions
from motionmodel.scene.logic.tasks import InThread, Task
from motionmodel.scene.session import Session
from motionmodel.translation import tr as _


class Assessor:
    """After ``check``, ``found`` is the assessment of the scene as it is, or ``refusal`` says why it has none.

    With neither, it is still to be made.
    """

    def __init__(self, session: Session) -> None:
        self._session, self.chosen = session, decisions.DecisionSettings()
        self.found: Assessment | None = None
        self.refusal: InputError | None = None
        self._read_from: list[object] = []

    def check(self) -> None:
        if self._read_from and decisions.fingerprint(self._session, self.chosen) != self._read_from:
            self.found, self.refusal, self._read_from = None, None, []

    @property
    def is_due(self) -> bool:
        """Whether there is motion that nobody has set out to assess."""
        session = self._session
        return not self._read_from and bool(decisions.study_for(session) or session.studies.phase_model())

    @property
    def holds(self) -> np.ndarray | None:
        """Whether each frame lies in a breath-hold, if any does."""
        if self.found is None or not self.found.holds:
            return None
        samples = np.concatenate([hold.samples for hold in self.found.holds.each])
        return np.isin(np.arange(len(self.found.target.ok)), samples)

    def assessing(self) -> Task:
        session, occupancy, study = self._session, self.chosen.occupancy_percent, decisions.study_for(self._session)
        self.found, self.refusal, self._read_from = None, None, decisions.fingerprint(session, self.chosen)
        if (model := study.result.model if study else session.studies.phase_model()) is None:
            return
        read_from, found, refusal = self._read_from, None, None
        try:
            read = decisions.read_case(session, self.chosen, model)
            found = yield InThread(_("Assessing the motion"), lambda progress: _prepared(read(), occupancy, progress))
        except InputError as error:
            refusal = error
        if self._read_from is read_from:
            self.found, self.refusal = found, refusal
            self.check()


def _prepared(case: Case, occupancy_percent: float, progress: Progress) -> Assessment:
    """An assessment, with the slow part of checking its phases and of gating already done."""
    found = Assessment(case, occupancy_percent, progress)
    progress(_("Checking the phases"), 0.0)
    tables.phases(found)
    tables.gates(found, Gate())
    return found
