"""Saving the scene, and exporting for others."""

from collections.abc import Callable
from pathlib import Path
from typing import Any

import slicer

from motionmodel.methods.table import DEFAULT
from motionmodel.panels import controls, dialogs
from motionmodel.panels.track import wording
from motionmodel.panels.track.tab import Tab
from motionmodel.scene import export_sequences, video
from motionmodel.scene.logic.tasks import InThread, Task, steps
from motionmodel.scene.nodes import storage
from motionmodel.scene.nodes.images import go_to_frame
from motionmodel.scene.tracked_cine import TrackedCine
from motionmodel.workflows.messages import StageProgress

_SCENE = ("Slicer scene", "mrb")


class SaveTab(Tab):
    title = "Save"
    needs_result = True

    def build(self) -> None:
        self.saved = controls.label(style="font-weight: bold")
        self.scene_button = self._add(
            "Save the scene…", "Everything: images, annotations, result, corrections and settings.", self._scene, _SCENE
        )
        self.plain_button = self._add(
            "Export for plain Slicer…",
            f"A scene that plays without this extension, with the layers shown now. Of a cine longer than "
            f"{export_sequences.MOST_FRAMES} frames, it holds {export_sequences.MOST_FRAMES} from the frame shown.",
            self._plain,
            _SCENE,
        )
        self.video_button = self._add(
            "Export a video…", "The views as they are now, over the same frames.", self._video, ("Animation", "gif")
        )
        self.tables_button = self._add(
            "Export the tables…", "Every position, and the breathing figures, for a spreadsheet.", self._tables, None
        )
        self.model_button = self._add(
            "Save the model…",
            "With its corrections. Open it as the 3D image to track this patient's other cines.",
            self._model,
            ("Motion model", "safetensors"),
        )
        self.layout.addWidget(self.saved)
        self.layout.addStretch(1)

    def _add(
        self, text: str, about: str, write: Callable[[TrackedCine, Path], Task], kind: tuple[str, str] | None
    ) -> Any:
        button = controls.button(text, about, self.guarded(self._ask, text.rstrip("…"), write, kind))
        self.layout.addWidget(button)
        self.layout.addWidget(controls.label(about, "margin-bottom: 8px"))
        return button

    def leave(self) -> None:
        self.saved.text = ""

    def refresh(self) -> None:
        # Another method's model is its own, and would be a poor one to track with.
        result = self.session.study and self.session.study.result
        self.model_button.enabled = bool(result and result.model.is_3d and result.method == DEFAULT)

    def _ask(self, title: str, write: Callable[[TrackedCine, Path], Task], kind: tuple[str, str] | None) -> None:
        window = self.host.main_window()
        path = dialogs.ask_folder(window, title) if kind is None else dialogs.ask_new_file(window, title, *kind)
        if path is not None:
            self.start(self._write(write, path))

    def _write(self, write: Callable[[TrackedCine, Path], Task], path: Path) -> Task:
        self.saved.text = ""
        if self.session.study is not None:
            yield from write(self.session.study, path)
            self.saved.text = f"Saved {path}."

    def _scene(self, study: TrackedCine, path: Path) -> Task:
        yield StageProgress("Saving the scene", 0.0)
        storage.write_scene(slicer.mrmlScene, path)

    def _plain(self, study: TrackedCine, path: Path) -> Task:
        yield from steps(
            "Writing the frames",
            export_sequences.write_plain_scene(self.session, path, export_sequences.exported_frames(study)),
        )

    def _video(self, study: TrackedCine, path: Path) -> Task:
        film, frames = video.Film(), export_sequences.exported_frames(study)
        for done, frame in enumerate(frames):
            export_sequences.check_undisturbed(self.session, study)
            go_to_frame(study.cine_node, frame)
            film.add(video.captioned(self.host.capture(), study, frame), study.paths.times_s[frame])
            yield StageProgress("Filming the views", done / len(frames))
        yield InThread("Writing the video", lambda _: film.write(path))

    def _tables(self, study: TrackedCine, path: Path) -> Task:
        from motionmodel.io.atomic import atomic_folder
        from motionmodel.io.results import RESULT_FILES, write_result_files
        from motionmodel.io.tables import write_table

        result, figures = study.result, wording.breathing_table(study)
        extra = {"corrections": len(self.settings.corrections)}

        def write(_progress: object) -> None:
            with atomic_folder(path, names=(*RESULT_FILES, "breathing.csv")) as folder:
                write_result_files(folder, result, [result.trajectories(h) for h in result.states.horizons_ms], extra)
                write_table(folder / "breathing.csv", *figures)

        yield InThread("Writing the tables", write)

    def _model(self, study: TrackedCine, path: Path) -> Task:
        from motionmodel.io.models import write_model

        model = study.result.model
        yield InThread("Writing the model", lambda _: write_model(path, model))
