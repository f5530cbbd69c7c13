"""Reviewing the phases of a 4D image, and the ITVs."""

from motionmodel.clinical import tables
from motionmodel.clinical.assessment import Assessment
from motionmodel.errors import InputError
from motionmodel.panels import controls
from motionmodel.panels.track.decide_page import DecidePage, Figures
from motionmodel.scene import decisions
from motionmodel.scene.annotations.marks import read_segments
from motionmodel.scene.logic.tasks import InThread, Task
from motionmodel.scene.nodes.image_refs import ImageRef, node_at, place_shown_by
from motionmodel.scene.nodes.images import add_volume, go_to_frame


class PhasesPage(DecidePage):
    title = "Phases"

    def build(self) -> None:
        self.figures, self.flags = Figures(6, self.guarded(self._go_to)), controls.notice()
        self.exclude_button = controls.button(
            "Exclude", "Leave the phase shown out, or take it back.", self.guarded(self._exclude)
        )
        self.edit_button = controls.button(
            "Edit its contour", "Correct it in Segment Editor.", self.guarded(self._edit)
        )
        self.discard_button = controls.button(
            "Discard the edit", "Use the carried contour again.", self.guarded(self._discard)
        )
        self.images_button = controls.button(
            "Make the MIP, average and mid-position images",
            "From the phases that are used. They are added to the scene.",
            self.guarded(lambda: self.start(self._make_images())),
        )
        self.layout.addWidget(self.figures.widget, 1)
        self.add(
            self.flags, controls.row(self.exclude_button, self.edit_button, self.discard_button), self.images_button
        )

    def suits(self, found: Assessment) -> bool:
        return found.phases is not None

    def enter(self) -> None:
        self.show_volumes()

    def leave(self) -> None:
        if (edits := self.chosen.edits) is not None:
            edits.GetDisplayNode().SetAllSegmentsVisibility(False)

    @property
    def _phase(self) -> int | None:
        """The one that the views show."""
        places, shown = decisions.phase_places(self.session), self.session.shown
        place = None if shown is None or self.found.case.images is None else place_shown_by(shown)
        return places.index(place) if place in places else None

    @property
    def _place(self) -> ImageRef:
        return place_shown_by(self.session.shown)

    def refresh(self) -> None:
        self.figures.show(tables.phases(self.found))
        self.images_button.enabled = self.found.case.images is not None
        self.frame_changed()

    def frame_changed(self) -> None:
        found, phase, review = self.found, self._phase, self.found.review
        assert found.phases is not None
        self.exclude_button.enabled = phase is not None
        self.edit_button.enabled = phase is not None and review is not None
        self.discard_button.enabled = phase in found.case.edits
        self.exclude_button.text = "Include" if phase in found.case.excluded else "Exclude"
        flags = [] if phase is None else (review or found.phases).flags(phase)
        controls.show_text(self.flags, f"This phase: {'; '.join(flags)}." if flags else "")
        self.outline(
            [review.motion.outline if phase is None else review.contours[phase], review.itv] if review else [], 0
        )
        if phase is not None:
            self.figures.table.select(phase)

    def _go_to(self, phase: int) -> None:
        if self.found.case.images is not None:
            place = decisions.phase_places(self.session)[phase]
            if (node := node_at(place)) is not self.session.shown:
                self.session.show_image(node)
            go_to_frame(node, place.frame)

    def _exclude(self) -> None:
        place, excluded = list(self._place), self.chosen.excluded
        assert self.found.phases is not None
        if place not in excluded and self.found.phases.included.sum() <= 2:
            raise InputError("Two phases are the fewest that show any motion. Include another first.")
        self.tab.reassess(excluded=[p for p in excluded if p != place] if place in excluded else [*excluded, place])

    def _edit(self) -> None:
        review, phase = self.found.review, self._phase
        if review is not None and phase is not None:
            self.tab.drop()
            decisions.start_edit(self.chosen, review.contours[phase], self.chosen.target, self._place)
            self.host.edit_segments(self.chosen.edits, self.session.shown)

    def _discard(self) -> None:
        if (edit := decisions.edit_of(self.chosen, self.chosen.target, self._place)) is not None:
            self.chosen.edits.GetSegmentation().RemoveSegment(edit.id)
            self.tab.reassess()

    def _make_images(self) -> Task:
        phases = self.found.phases
        assert phases is not None
        for name, image in (yield InThread("Making the images", phases.derived_images)).items():
            add_volume(image, f"{name} (synthetic)" if name == "Mid-position" else name)


class ItvPage(DecidePage):
    title = "ITV"

    def build(self) -> None:
        self.volumes, self.escape, self.key = Figures(4), Figures(1), controls.label()
        self.occupancy = controls.number(
            1,
            100,
            0,
            "%",
            "The share of the time for which the occupancy volume holds the whole target.",
            self.guarded(lambda percent: self.tab.reassess(occupancy_percent=percent)),
        )
        self.planned = controls.ComboBox(
            "The ITV that the cine is set against.", self.guarded(lambda name: self.tab.reassess(planning_itv=name))
        )
        self.layout.addLayout(controls.form({"Occupancy": self.occupancy, "Planning ITV": self.planned.widget}))
        self.layout.addWidget(self.volumes.widget, 2)
        self.layout.addWidget(self.escape.widget, 1)
        self.add(self.key)

    def suits(self, found: Assessment) -> bool:
        return bool(found.itvs)

    def refresh(self) -> None:
        found = self.found
        controls.show_value(self.occupancy, self.chosen.occupancy_percent)
        others = {each.name: each.name for each in read_segments(self.settings.segmentation)}
        others.pop(self.chosen.target, None)
        chosen = self.chosen.planning_itv if self.chosen.planning_itv in others else ""
        self.planned.show(chosen, {"": "That of the phases" if found.review else "None", **others})
        self.occupancy.enabled = self.planned.widget.enabled = found.result is not None
        self.volumes.show(tables.volumes(found))
        self.escape.show(tables.escape(found))
        self.key.text = self.outline(
            list(dict.fromkeys(filter(None, [*found.itvs, found.occupancy, found.planning_itv])))
        )
