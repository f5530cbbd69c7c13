"""What every tab of Motion Train is given."""

from __future__ import annotations

from typing import TYPE_CHECKING

from motionmodel.errors import InputError
from motionmodel.imaging.figures import Showing
from motionmodel.panels.track.tab import Tab
from motionmodel.scene.logic.library import Model
from motionmodel.translation import tr as _

if TYPE_CHECKING:
    from motionmodel.panels.train.panel import TrainPanel


class TrainingTab(Tab):
    """A tab with figures of its own for the views. Its session is Motion Track's, which holds the patient."""

    def __init__(self, panel: TrainPanel) -> None:
        self.panel = panel
        Tab.__init__(self, panel.host, panel.session, panel.tasks)

    def showing(self) -> Showing | None:
        """What the views show while this tab is in front. None leaves them to the user."""
        return None

    def use(self, model: Model | None) -> None:
        """Go to Motion Track, with this model chosen."""
        if model is None:
            raise InputError(_("Those weights have been renamed or deleted. Choose them under Models."))
        self.session.choose(method=model.method, weights=model.setting)
        self.host.select_module("MotionTrack")
