"""Choosing the subjects to train or evaluate on."""

from pathlib import Path

from motionmodel.errors import InputError
from motionmodel.panels import controls, dialogs
from motionmodel.panels.track.tab import Tab
from motionmodel.scene.logic.tasks import InThread, Task
from motionmodel.translation import tr as _


class SubjectsBox:
    """Phantoms, or those of a folder's subjects that are ticked."""

    def __init__(self, tab: Tab, phantoms: int, least: int) -> None:
        self._tab = tab
        self.folder: Path | None = None
        self.source = controls.ComboBox(_("Simulated patients need no data."), tab.guarded(self._show))
        self.browse_button = controls.button(
            _("Folder…"), _("A folder with one file or one folder for each subject."), tab.guarded(self._browse)
        )
        self.phantoms = controls.whole_number(least, 999, phantoms, _("How many."))
        self.ticks = controls.Ticks(visible_rows=4)
        self.ticks.widget.maximumHeight = self.ticks.widget.minimumHeight
        choosing = controls.row(self.source.widget, self.phantoms, self.browse_button, stretch=0)
        self.widget = controls.group(_("Subjects"), choosing, self.ticks.widget)
        self._show(False)

    @property
    def paths(self) -> list[Path]:
        """As the commands take them: none for phantoms."""
        if self.folder is None or not self.source.value:
            return []
        if len(ticked := self.ticks.ticked) == self.ticks.widget.count:
            return [self.folder]
        if not ticked or (len(ticked) == 1 and ticked[0].is_dir()):
            raise InputError(_("Tick two subjects or more. For one alone, put it in a folder by itself."))
        return ticked

    def open(self, folder: Path) -> None:
        self._tab.start(self._open(folder.absolute()))

    def _open(self, folder: Path) -> Task:
        from motionmodel.io.subjects import subject_paths

        found = yield InThread(_("Looking for subjects"), lambda _: subject_paths([folder]))
        self.folder = folder
        self.ticks.show({path: path.name for path in found}, found)
        self._show(True)

    def _browse(self) -> None:
        if (folder := dialogs.ask_folder(self._tab.host.main_window(), _("The folder of subjects"))) is not None:
            self.open(folder)

    def _show(self, own: bool) -> None:
        self.source.show(own, {False: _("Simulated patients")} | ({True: self.folder.name} if self.folder else {}))
        self.phantoms.setVisible(not own)
        self.ticks.widget.setVisible(own)
