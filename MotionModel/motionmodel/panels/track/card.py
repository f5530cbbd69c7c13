"""The answer: how far the target moves, whether that can be trusted, and what to look out for."""

import qt

from motionmodel.clinical.assessment import Assessment
from motionmodel.clinical.summary import headline
from motionmodel.panels import controls
from motionmodel.panels.track import wording
from motionmodel.panels.track.sections import Section
from motionmodel.scene.annotations.structures import target_of
from motionmodel.translation import tr as _

_MOST_WARNINGS = 2
_TILES = 3


class Card(Section):
    """``figures`` are those shown, by their captions, and ``warnings`` all that there are."""

    def build(self) -> None:
        self.heading, self.trust, self.warning = (
            controls.emphasised(controls.label()),
            controls.label(),
            controls.notice(),
        )
        self._tiles = [(controls.emphasised(qt.QLabel(), 1.45), controls.label()) for _tile in range(_TILES)]
        self.more_button = controls.tool_button("", "", self.refresh, checkable=True)
        self.more_button.autoRaise = True
        self.figures: dict[str, str] = {}
        self.warnings: list[str] = []
        frame = qt.QFrame()
        frame.frameShape = qt.QFrame.StyledPanel
        grid = qt.QGridLayout(frame)
        grid.setContentsMargins(8, 6, 8, 6)
        grid.setVerticalSpacing(2)
        grid.setHorizontalSpacing(14)
        grid.addWidget(self.heading, 0, 0, 1, _TILES)
        for column, (figure, caption) in enumerate(self._tiles):
            grid.addWidget(figure, 1, column)
            grid.addWidget(caption, 2, column, qt.Qt.AlignTop)
            grid.setColumnStretch(column, 1)
        grid.addWidget(self.trust, 3, 0, 1, _TILES)
        self.add(frame, self.warning, self.more_button)

    def refresh(self) -> None:
        target, found = target_of(self.settings), self.assessor.found
        self.figures = wording.slice_figures(self.session) or (_figures(found) if found and found.motion else {})
        self.heading.text = self._heading(target.name if target else "")
        tiles = [*self.figures.items(), *[("", "")] * _TILES]
        for (figure, caption), (name, text) in zip(self._tiles, tiles, strict=False):
            controls.show_text(figure, text)
            controls.show_text(caption, name)
        controls.show_text(self.trust, wording.describe_trust(self.session))
        self.warnings = wording.warnings(self.session, self.assessor)
        shown = self.warnings if self.more_button.checked else self.warnings[:_MOST_WARNINGS]
        controls.show_text(self.warning, "\n".join(f"• {line}" if len(shown) > 1 else line for line in shown))
        more = _("Show all {count} warnings").format(count=len(self.warnings))
        self.more_button.text = _("Fewer warnings") if self.more_button.checked else more
        self.more_button.setVisible(len(self.warnings) > _MOST_WARNINGS)

    def _heading(self, target: str) -> str:
        found = self.assessor.found
        if not target:
            return _("No target yet. Outline the tumour under Patient.")
        if wording.slice_figures(self.session):
            return _("{name}, in the slice").format(name=target)
        if found and found.motion:
            sources = {True: _("{name}, in the trace"), False: _("{name}, in the cine")}
            said = sources[found.result.is_from_trace] if found.result else _("{name}, in the phases")
            return said.format(name=found.target.name)
        return _("{name}: assessing…").format(name=target) if self.tasks.running else target


def _figures(found: Assessment) -> dict[str, str]:
    """Of those with which the report opens: the motion, and the ITV that has seen the most of it."""
    said = headline(found)
    motion = [caption for caption, text in said.items() if text.endswith(" mm")]
    volumes = [shape.name for shape in (*found.volumes[:1], *found.itvs[-1:])]
    return {caption: said[caption] for caption in [*motion, *volumes[len(motion) - _TILES :]]}
