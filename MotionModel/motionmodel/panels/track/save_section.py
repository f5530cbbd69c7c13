"""Saving the scene, and exporting for others."""

from collections.abc import Callable
from pathlib import Path
from typing import Any

import qt
import slicer

from motionmodel.errors import InputError
from motionmodel.methods.table import DEFAULT
from motionmodel.panels import controls, dialogs
from motionmodel.panels.track import wording
from motionmodel.panels.track.sections import Section
from motionmodel.scene import export_sequences, video
from motionmodel.scene.logic.tasks import InThread, Span, Task, steps
from motionmodel.scene.nodes import storage
from motionmodel.scene.nodes.images import browser_of, go_to_frame
from motionmodel.scene.playback import Playback
from motionmodel.translation import tr as _
from motionmodel.workflows.messages import StageProgress

_SCENE = (_("Slicer scene"), "mrb")
_USUAL_VIDEO_S = 30.0

_Write = Callable[[Playback, Path], Task]


def _redraw() -> None:
    qt.QApplication.processEvents(qt.QEventLoop.ExcludeUserInputEvents)


class SaveSection(Section):
    key, title = "Save", _("Save and export")

    def build(self) -> None:
        self.saved, self._stretch_of = controls.emphasised(controls.label()), 0.0
        self.start_s, self.stop_s = (
            controls.number(0, 0, 1, "s", _("The stretch of the cine to film."), lambda _value: None) for _end in "01"
        )
        self._stretch = controls.row(qt.QLabel(_("from")), self.start_s, qt.QLabel(_("to")), self.stop_s)
        self.video_button = self._button(
            _("Video…"),
            _("An MP4 of the views as they are now, with their captions."),
            self._video,
            (_("Video"), "mp4"),
        )
        self.scene_button = self._button(
            _("Save the scene…"), _("Images, structures, result, corrections and settings."), self._scene, _SCENE
        )
        self.plain_button = self._button(
            _("For plain Slicer…"),
            _(
                "A scene that plays without this extension, with the layers shown: up to {count} frames from here."
            ).format(count=export_sequences.MOST_FRAMES),
            self._plain,
            _SCENE,
        )
        self.tables_button = self._button(
            _("Tables…"), _("Every position, the breathing figures and any corrections."), self._tables, None
        )
        self.model_button = self._button(
            _("Save the model…"),
            _("With its corrections. Open it as the 3D image to track this patient's other cines."),
            self._model,
            (_("Motion model"), "safetensors"),
        )
        self.add(controls.row(self.video_button, self._stretch), controls.row(self.scene_button, self.plain_button))
        self.add(controls.row(self.tables_button, self.model_button), self.saved)

    def _button(self, text: str, tip: str, write: _Write, kind: tuple[str, str] | None) -> Any:
        return controls.button(text, tip, self.guarded(self._ask, text.rstrip("…"), write, kind))

    @property
    def available(self) -> bool:
        return self.session.showing_motion

    def leave(self) -> None:
        self.saved.text = ""

    def refresh(self) -> None:
        assert self.session.playback is not None
        played = self.session.playback.study
        # Another method's model is its own, and would be a poor one to track with.
        self.model_button.enabled = played.model.is_3d and played.method == DEFAULT
        self.tables_button.enabled = bool(played.cine or played.is_timed)
        self._stretch.setVisible(played.is_timed)
        if self._stretch_of != (end := float(played.paths.times_s[-1])):
            self._stretch_of = self.start_s.maximum = self.stop_s.maximum = end
            self.start_s.value, self.stop_s.value = 0.0, min(end, _USUAL_VIDEO_S)

    def _ask(self, title: str, write: _Write, kind: tuple[str, str] | None) -> None:
        window = self.host.main_window()
        path = dialogs.ask_folder(window, title) if kind is None else dialogs.ask_new_file(window, title, *kind)
        if path is not None:
            self.start(self._write(write, path))

    def _write(self, write: _Write, path: Path) -> Task:
        self.saved.text = ""
        if self.session.playback is not None:
            yield from write(self.session.playback, path)
            self.saved.text = _("Saved {path}.").format(path=path.name)

    def _scene(self, playback: Playback, path: Path) -> Task:
        go_to_frame(playback.study.player, playback.frame)
        yield StageProgress(_("Saving the scene"), 0.0)
        storage.write_scene(slicer.mrmlScene, path, _redraw)

    def _plain(self, playback: Playback, path: Path) -> Task:
        frames = export_sequences.exported_frames(playback.study)
        yield Span(0.0, 0.8)
        yield from steps(
            _("Writing the scene"), export_sequences.write_plain_scene(self.session, path, frames, _redraw)
        )

    def _video(self, playback: Playback, path: Path) -> Task:
        study, before = playback.study, playback.frame
        if not (filmed := video.film_steps(study, self.start_s.value, self.stop_s.value)):
            raise InputError(_("That stretch holds no frame. Give a start before its end."))
        corrections, pages = len(self.settings.corrections) * bool(study.cine), dict[int, Any]()
        with video.filming(path, browser_of(study.player).GetPlaybackRateFps()) as film:
            for done, (step, time_s) in enumerate(filmed):
                export_sequences.check_undisturbed(self.session, playback)
                if (page := pages.get(step)) is None:
                    go_to_frame(study.player, step)
                    page = video.with_footer(self.host.capture(), study, corrections)
                    pages |= {} if study.is_timed else {step: page}
                film.add(page, time_s)
                yield StageProgress(_("Filming the views"), done / len(filmed))
        go_to_frame(study.player, before)

    def _tables(self, _playback: Playback, path: Path) -> Task:
        from motionmodel.io.atomic import atomic_folder
        from motionmodel.io.results import RESULT_FILES, write_result_files
        from motionmodel.io.tables import write_table

        result, corrections = self.study.result, self.settings.corrections
        tables: dict[str, Any] = {"breathing.csv": wording.breathing_table(self.study)}
        if corrections:
            tables["corrections.csv"] = wording.corrections_table(corrections)

        def write(_progress: object) -> None:
            with atomic_folder(path, names=(*RESULT_FILES, *tables)) as folder:
                paths = [result.trajectories(horizon) for horizon in result.states.horizons_ms]
                write_result_files(folder, result, paths, {"corrections": len(corrections)})
                for name, table in tables.items():
                    write_table(folder / name, *table)

        yield InThread(_("Writing the tables"), write)

    def _model(self, playback: Playback, path: Path) -> Task:
        from motionmodel.io.models import write_model

        model = playback.study.model
        yield InThread(_("Writing the model"), lambda _progress: write_model(path, model))
