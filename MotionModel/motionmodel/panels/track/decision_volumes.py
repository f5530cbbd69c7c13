"""Reviewing the phases of a 4D image, and the ITVs."""

from dataclasses import replace
from functools import partial

from motionmodel.clinical import breathing_tables, tables
from motionmodel.clinical.assessment import Assessment
from motionmodel.clinical.colours import colours
from motionmodel.imaging import Roi
from motionmodel.panels import controls
from motionmodel.panels.track import desktop
from motionmodel.panels.track.decision_section import DecisionSection, Figures
from motionmodel.scene import decisions
from motionmodel.scene.annotations.phase_edits import edit_of, keep_edit
from motionmodel.scene.annotations.structures import structures, target_of
from motionmodel.scene.logic.tasks import InThread, Task
from motionmodel.scene.nodes.image_refs import ImageRef, node_at
from motionmodel.scene.nodes.images import add_volume, go_to_frame
from motionmodel.translation import tr as _


class PhasesSection(DecisionSection):
    key, title = "Phases", _("Check the phases")

    def build(self) -> None:
        DecisionSection.build(self)
        self.figures, self.flags = Figures(6, self.guarded(self._go_to)), controls.notice()
        self.exclude_button = controls.tool_button(
            _("Exclude"), _("Leave the phase shown out, or take it back."), self.guarded(self._exclude)
        )
        self.edit_button = controls.tool_button(
            _("Edit its contour"), _("Correct it with Segment Editor's effects."), self.guarded(self._edit)
        )
        self.discard_button = controls.tool_button(
            _("Discard the edit"), _("Use the carried contour again."), self.guarded(self._discard)
        )
        self.images_button = controls.button(
            _("Make the MIP, average and mid-position"),
            _("From the phases that are used. They are added to the scene."),
            self.guarded(lambda: self.start(self._make_images())),
        )
        buttons = controls.row(self.exclude_button, self.edit_button, self.discard_button)
        self.add(buttons, self.flags, self.figures.widget, self.legend.widget, self.images_button)
        self.edit_button.setVisible(desktop.IS_DESKTOP)

    def suits(self, found: Assessment) -> bool:
        return found.phases is not None

    def enter(self) -> None:
        self.show_motion(phases=True)

    @property
    def _phase(self) -> int | None:
        """The one that the views show."""
        playback = self.session.playback
        return playback.study.phase_at(playback.frame) if playback and self.session.showing_motion else None

    @property
    def _place(self) -> ImageRef:
        assert self._phase is not None
        return decisions.phase_places(self.session)[self._phase]

    def refresh(self) -> None:
        found = self.found
        self.figures.show(tables.phases(found), found)
        self.images_button.enabled = found.case.images is not None
        self.outline([found.review.itv] if found.review else [])
        self.frame_changed()

    def frame_changed(self) -> None:
        found, phase, review = self.found, self._phase, self.found.review
        assert found.phases is not None
        self.exclude_button.enabled = phase is not None and found.case.images is not None
        self.edit_button.enabled = self.exclude_button.enabled and review is not None
        self.discard_button.enabled = phase in found.case.edits
        self.exclude_button.text = _("Include") if phase in found.case.excluded else _("Exclude")
        flags = [] if phase is None else (review or found.phases).flags(phase)
        controls.show_text(self.flags, _("This phase: {flags}.").format(flags="; ".join(flags)) if flags else "")
        if phase is not None:
            self.figures.table.select(phase)

    def _go_to(self, phase: int) -> None:
        if (playback := self.session.playback) is not None:
            steps = (n for n in range(len(playback.study.paths.ok)) if playback.study.phase_at(n) == phase)
            go_to_frame(playback.study.player, next(steps, playback.frame))

    def _exclude(self) -> None:
        place, excluded, phases = list(self._place), self.chosen.excluded, self.found.phases
        assert phases is not None
        assert self._phase is not None
        if place not in excluded:
            replace(phases, excluded=[*phases.excluded, self._phase]).require_whole_cycle()
        self.chosen.excluded = [p for p in excluded if p != place] if place in excluded else [*excluded, place]

    def _edit(self) -> None:
        found, phase, place = self.found, self._phase, self._place
        if found.review is not None and phase is not None:
            contour, name = found.review.contours[phase], found.target.name
            colour, target = colours(found)[name], target_of(self.settings)
            self.session.show_image(image := node_at(place), contour.centroid, target.drawn.id if target else "")
            go_to_frame(image, place.frame)
            keep = partial(keep_edit, colour=colour, place=place)
            self.panel.tabs["Decision"].brush.start(image, name, colour, Roi(name, contour.roi().mask), keep)

    def _discard(self) -> None:
        if (edit := edit_of(self.found.target.name, self._place)) is not None:
            self.chosen.edits.GetSegmentation().RemoveSegment(edit.id)
            self.session.structures_changed()

    def _make_images(self) -> Task:
        phases = self.found.phases
        assert phases is not None
        for name, image in (yield InThread(_("Making the images"), phases.derived_images)).items():
            add_volume(image, f"{name} (synthetic)" if name == "Mid-position" else name)
        self.session.on_problem(_("The MIP, average and mid-position images are in the Data module."))


class ItvSection(DecisionSection):
    key, title = "ITV", _("ITV, and whether yours holds the target")

    def build(self) -> None:
        DecisionSection.build(self)
        self.volumes, self.escape, self.typical = Figures(), Figures(), Figures()
        self.occupancy = controls.number(
            1,
            100,
            0,
            "%",
            _("The share of the time for which the occupancy volume holds the whole target."),
            self.setter("occupancy_percent"),
        )
        tip = _("A contour of your plan, to check against the motion.")
        self.planned = {role: controls.ComboBox(tip, self.setter(role)) for role in decisions.PLANNED}
        rows = {_("Your ITV"): self.planned["planning_itv"].widget, _("Your PTV"): self.planned["planning_ptv"].widget}
        self.add(self.legend.widget, self.volumes.widget)
        self.layout.addLayout(controls.form(rows | {_("Occupancy"): self.occupancy}))
        self.add(self.escape.widget, self.typical.widget)

    def suits(self, found: Assessment) -> bool:
        return bool(found.itvs)

    def refresh(self) -> None:
        found, target = self.found, target_of(self.settings)
        controls.show_value(self.occupancy, self.chosen.occupancy_percent)
        others = [each.name for each in structures(self.settings) if each.is_contour and each != target]
        for role, box in self.planned.items():
            box.show(self.chosen.planned(role, others), {"": _("None"), **{name: name for name in others}})
        self.occupancy.enabled = found.result is not None
        self.volumes.show(tables.volumes(found), found)
        self.escape.show(tables.escape(found), found)
        self.typical.show(breathing_tables.typical(found), found)
        self.outline([*found.itvs, *filter(None, [found.occupancy]), *found.planned])
