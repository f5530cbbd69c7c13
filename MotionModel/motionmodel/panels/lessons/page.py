"""One lesson's words, controls, readings and question."""

from collections.abc import Callable
from html import escape
from typing import Any

import qt

from motionmodel.imaging.figures import Showing
from motionmodel.lessons.lesson import Lesson, QuizAnswer, Slider, Switch
from motionmodel.panels import controls
from motionmodel.translation import tr as _

_LAYOUT_MS = 100
"""Time for new text to be given its place."""
_ANSWER_STYLE = "color: #102030; background: {}; border-radius: 3px; padding: 6px"


def _rich(text: str = "") -> Any:
    widget = controls.label()
    widget.textFormat = qt.Qt.RichText
    widget.text = text
    return widget


def _editor(control: Slider | Switch, on_changed: Callable[[], None]) -> Any:
    if isinstance(control, Switch):
        widget = qt.QComboBox()
        widget.addItems(list(control.options))
        widget.connect("currentIndexChanged(int)", lambda _: on_changed())
        widget.toolTip = control.tip
        return widget
    widget = controls.slider(control.high, control.step, control.unit, control.tip, lambda _: on_changed())
    with controls.quiet(widget):
        widget.minimum, widget.value = control.low, control.start
    return widget


class LessonPage:
    """``editors`` holds each control's widget under its name. ``played`` is the slider that Play runs, if any.

    ``on_changed`` hears of the controls, the vote, and a request for the answer, which sets ``asked``.
    """

    def __init__(self, kind: type[Lesson], on_changed: Callable[[], None], on_play: Callable[[], None]) -> None:
        self._kind, self._on_changed, self.asked = kind, on_changed, False
        self._has_shown_readings = False
        self.played = next((c for c in kind.controls if isinstance(c, Slider) and c.per_second), None)
        self.editors = {control.name: _editor(control, on_changed) for control in kind.controls}
        self.play_button = controls.button(_("Play"), _("Let the patient breathe."), on_play, checkable=True)
        self.reset_button = controls.button(_("Reset"), _("Put the sliders back where they started."), self.reset)
        self.readings, self.key = _rich(), _rich()
        self.options = [qt.QRadioButton(option) for option in kind.options]
        for option in self.options:
            option.connect("clicked()", self._vote)
        self.answer_button = controls.button(
            _("Show the true answer"), _("It is worked out from the phantom."), self._ask
        )
        self.answer = controls.label()
        self._lay_out()
        self._scroller = controls.timer(self.widget, self._scroll_to_answer, once=True)

    def _lay_out(self) -> None:
        kind, sliders = self._kind, qt.QWidget()
        form = controls.form({control.label: self.editors[control.name] for control in kind.controls})
        form.setContentsMargins(0, 0, 0, 0)
        sliders.setLayout(form)
        steps = _rich("<br>".join(f"<b>{number}.</b> {escape(step)}" for number, step in enumerate(kind.steps, 1)))
        buttons = controls.row(self.play_button, self.reset_button)
        self.widget = qt.QWidget()
        self._seen = controls.group(_("See"), self.key, self.readings)
        controls.column(
            self.widget,
            controls.label(kind.introduction),
            controls.group(_("Vote"), controls.label(kind.question), *self.options),
            controls.group(_("Try"), steps, sliders, buttons),
            self._seen,
            self.answer_button,
            self.answer,
        )
        self._seen.hide()
        self.play_button.setVisible(self.played is not None)
        self.answer.hide()

    @property
    def values(self) -> dict[str, Any]:
        """A slider's value is taken to its nearest step, as one that is typed may lie between two."""
        values: dict[str, Any] = {}
        for control in self._kind.controls:
            editor = self.editors[control.name]
            if isinstance(control, Switch):
                values[control.name] = editor.currentText
            else:
                values[control.name] = round(round(editor.value / control.step) * control.step, 6)
        return values

    @property
    def vote(self) -> int | None:
        return next((number for number, option in enumerate(self.options) if option.checked), None)

    def _vote(self) -> None:
        self.answer.hide()
        self.asked = False
        self._on_changed()

    def _ask(self) -> None:
        self.asked = True
        self._on_changed()

    def reset(self) -> None:
        for control in self._kind.controls:
            setattr(
                self.editors[control.name], "value" if isinstance(control, Slider) else "currentText", control.start
            )

    def show(self, showing: Showing) -> None:
        self._seen.show()
        if showing.readings and not self._has_shown_readings:
            self._has_shown_readings = True
            self._scroller.start(_LAYOUT_MS)
        self.key.text = " &nbsp; ".join(
            f'<font color="{qt.QColor.fromRgbF(*colour).name()}">■</font>&nbsp;{escape(name).replace(" ", "&nbsp;")}'
            for name, colour in showing.key.items()
        )
        lines = [f"{escape(name)}: <b>{escape(text)}</b>" for name, text in showing.readings.items()]
        self.readings.text = "<br>".join(lines) or escape(_("Vote to see the figures."))

    def reveal(self, answer: QuizAnswer) -> None:
        if self.vote is None:
            verdict, colour = "", "#dde8f5"
        else:
            verdict, colour = (_("Right. "), "#d5f0d5") if self.vote == answer.option else (_("No. "), "#ffe9b8")
        self.answer.styleSheet = _ANSWER_STYLE.format(colour)
        controls.show_text(self.answer, f"{verdict}{self._kind.options[answer.option]}.\n\n{answer.explanation}")
        self._scroller.start(_LAYOUT_MS)

    def _scroll_to_answer(self) -> None:
        """On a laptop, the figures and the answer appear below the panel's edge."""
        area = self.widget
        while area is not None and not area.inherits("QScrollArea"):
            area = area.parent()
        if self.widget.visible and self.widget.height < self.widget.heightForWidth(self.widget.width):
            self._scroller.start(_LAYOUT_MS)
        elif area is not None:
            area.ensureWidgetVisible(self.answer_button if self.answer.isHidden() else self.answer, 0, 8)
