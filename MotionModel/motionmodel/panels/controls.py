"""Short ways to make the plain controls of a panel, and to update them without hearing back."""

from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from contextlib import contextmanager
from typing import Any

import ctk
import qt
import slicer

from motionmodel.forecasting.forecaster import LONGEST_HORIZON_S


@contextmanager
def quiet(widget: Any) -> Iterator[Any]:
    was_blocked = widget.blockSignals(True)
    try:
        yield widget
    finally:
        widget.blockSignals(was_blocked)


def show_value(widget: Any, value: float) -> None:
    with quiet(widget):
        widget.value = value


def timer(parent: Any, action: Callable[[], None], once: bool = False) -> Any:
    """Not yet started. One that fires ``once`` and is started at 0 ms gathers a burst of changes into one call."""
    made = qt.QTimer(parent)
    made.setSingleShot(once)
    made.connect("timeout()", action)
    return made


def label(text: str = "", style: str = "") -> Any:
    """Wrapped plain text, since it may hold names that users typed."""
    widget = qt.QLabel(text)
    widget.textFormat = qt.Qt.PlainText
    widget.wordWrap = True
    widget.styleSheet = style
    return widget


def readout(style: str = "") -> Any:
    """One line that changes with every frame. A label would have the whole panel laid out again each time."""
    widget = qt.QLineEdit()
    widget.readOnly, widget.frame, widget.focusPolicy = True, False, qt.Qt.NoFocus
    widget.styleSheet = f"background: transparent; {style}"
    return widget


def notice() -> Any:
    """A label for what needs the user's attention. Fill it with ``show_text``."""
    widget = label(style="color: #4a3000; background: #ffe9b8; border-radius: 3px; padding: 5px")
    widget.hide()
    return widget


def show_text(widget: Any, text: str) -> None:
    widget.text = text
    widget.setVisible(bool(text))


def button(text: str, tip: str, action: Callable[[], None], checkable: bool = False) -> Any:
    widget = qt.QPushButton(text)
    widget.toolTip = tip
    widget.checkable = checkable
    widget.connect("clicked()", action)
    return widget


def main_button(text: str, tip: str, action: Callable[[], None]) -> Any:
    widget = button(text, tip, action)
    widget.styleSheet = "font-weight: bold; padding: 7px"
    return widget


def check_box(text: str, tip: str, action: Callable[[], None]) -> Any:
    widget = qt.QCheckBox(text)
    widget.toolTip = tip
    widget.connect("clicked()", action)
    return widget


def row(*widgets: Any, stretch: int | None = None) -> Any:
    """The widget numbered ``stretch`` takes any spare width."""
    holder = qt.QWidget()
    holder.setSizePolicy(qt.QSizePolicy.Preferred, qt.QSizePolicy.Fixed)
    layout = qt.QHBoxLayout(holder)
    layout.setContentsMargins(0, 0, 0, 0)
    for index, widget in enumerate(widgets):
        layout.addWidget(widget, int(index == stretch))
    return holder


def column(holder: Any, *widgets: Any, tall: Any = None) -> Any:
    """Fill ``holder``, with no margins, and return its layout. ``tall`` takes any spare height."""
    layout = qt.QVBoxLayout(holder)
    layout.setContentsMargins(0, 0, 0, 0)
    for widget in widgets:
        layout.addWidget(widget, int(widget is tall))
    return layout


def form(rows: Mapping[str, Any]) -> Any:
    """A layout of widgets or layouts, each beside its caption."""
    layout = qt.QFormLayout()
    for caption, field in rows.items():
        layout.addRow(f"{caption}:", field)
    return layout


def group(title: str, *widgets: Any) -> Any:
    box = qt.QGroupBox(title)
    layout = qt.QVBoxLayout(box)
    for widget in widgets:
        layout.addWidget(widget)
    return box


def node_selector(kinds: Sequence[str], none: str, tip: str, on_chosen: Callable[[Any], None]) -> Any:
    """``on_chosen`` hears only the user. A selector also moves on by itself, perhaps to another patient's node."""
    selector = slicer.qMRMLNodeComboBox()
    selector.nodeTypes = [f"vtkMRML{kind}Node" for kind in kinds]
    selector.hideChildNodeTypes = ["vtkMRMLLabelMapVolumeNode"]
    selector.noneEnabled = True
    selector.noneDisplay = none
    selector.addEnabled = False
    selector.removeEnabled = False
    selector.toolTip = tip
    selector.setMRMLScene(slicer.mrmlScene)
    selector.connect("nodeActivated(vtkMRMLNode*)", on_chosen)
    return selector


def slider(most: float, step: float, unit: str, tip: str, action: Callable[[float], None]) -> Any:
    widget = ctk.ctkSliderWidget()
    widget.decimals = len(f"{step:g}".partition(".")[2])
    widget.maximum = most
    widget.singleStep = widget.pageStep = step
    widget.suffix = f" {unit}".rstrip()
    widget.toolTip = tip
    widget.connect("valueChanged(double)", action)
    return widget


def horizon_slider(action: Callable[[float], None]) -> Any:
    tip = "Show where everything will be this long after each frame, from that frame and earlier."
    widget = slider(1000 * LONGEST_HORIZON_S, 100, "ms", tip, action)
    widget.tracking = False
    return widget


def number(least: float, most: float, decimals: int, unit: str, tip: str, action: Callable[[float], None]) -> Any:
    box = qt.QDoubleSpinBox()
    box.decimals = decimals
    box.setRange(least, most)
    box.singleStep = 10.0**-decimals
    box.suffix = f" {unit}".rstrip()
    box.keyboardTracking = False
    box.toolTip = tip
    box.connect("valueChanged(double)", action)
    return box


def required_number(unit: str, action: Callable[[float], None] = lambda _value: None) -> Any:
    """For a positive number that has no safe default: it starts at 0, shown as not given."""
    box = number(0, 100, 3, unit, "", action)
    box.singleStep, box.specialValueText = 0.05, "not given"
    return box


def whole_number(least: int, most: int, value: int, tip: str = "", step: int = 1, unit: str = "") -> Any:
    box = qt.QSpinBox()
    box.setRange(least, most)
    box.value, box.singleStep, box.suffix, box.toolTip = value, step, f" {unit}".rstrip(), tip
    return box


class ComboBox:
    """A combo box of values, each under its own text. It starts on the first."""

    def __init__(
        self, tip: str, on_chosen: Callable[[Any], None] = lambda _value: None, texts: Mapping[Any, str] | None = None
    ) -> None:
        self.widget = qt.QComboBox()
        self.widget.toolTip = tip
        self.widget.sizeAdjustPolicy = qt.QComboBox.AdjustToMinimumContentsLengthWithIcon
        self.widget.minimumContentsLength = 8
        self.widget.connect("activated(int)", lambda index: on_chosen(list(self._texts)[index]))
        self._texts: dict[Any, str] = {}
        self.offer(texts or {})

    def show(self, value: Any, texts: Mapping[Any, str] | None = None) -> None:
        if texts is not None and list(texts.items()) != list(self._texts.items()):
            self._texts = dict(texts)
            self.widget.clear()
            self.widget.addItems(list(texts.values()))
        self.widget.currentIndex = list(self._texts).index(value) if value in self._texts else -1

    @property
    def value(self) -> Any:
        return None if self.widget.currentIndex < 0 else list(self._texts)[self.widget.currentIndex]

    def offer(self, texts: Mapping[Any, str]) -> None:
        """Keep the present value if it is among these, and otherwise take the first."""
        self.show(self.value if self.value in texts else next(iter(texts), None), texts)


class Ticks:
    """A list of values, each with its own text and a box to tick."""

    def __init__(self, visible_rows: int) -> None:
        self.widget = qt.QListWidget()
        self.widget.minimumHeight = (self.widget.fontMetrics().height() + 5) * visible_rows + 6
        self._texts: dict[Any, str] = {}

    @property
    def ticked(self) -> list[Any]:
        return [value for n, value in enumerate(self._texts) if self.widget.item(n).checkState() == qt.Qt.Checked]

    def show(self, texts: Mapping[Any, str], ticked: Collection[Any]) -> None:
        if list(texts.items()) != list(self._texts.items()):
            self._texts = dict(texts)
            self.widget.clear()
            self.widget.addItems(list(texts.values()))
        self.tick(ticked)

    def tick(self, ticked: Collection[Any]) -> None:
        for n, value in enumerate(self._texts):
            self.widget.item(n).setCheckState(qt.Qt.Checked if value in ticked else qt.Qt.Unchecked)


class TextTable:
    """Rows of text, of which one can be selected. With ``on_renamed`` the first column can be edited."""

    def __init__(
        self,
        on_clicked: Callable[[int], None] = lambda _row: None,
        on_renamed: Callable[[int, str], None] | None = None,
        visible_rows: int = 4,
    ) -> None:
        self.widget = table = qt.QTableWidget()
        self._editable = on_renamed is not None
        self.headings: Sequence[str] = ()
        self.rows: Sequence[Sequence[str]] = ()
        table.selectionBehavior = qt.QAbstractItemView.SelectRows
        table.selectionMode = qt.QAbstractItemView.SingleSelection
        table.verticalHeader().hide()
        table.verticalHeader().defaultSectionSize = height = table.fontMetrics().height() + 8
        table.horizontalHeader().minimumSectionSize = 30
        table.minimumHeight = height * (visible_rows + 1) + 6
        table.connect("cellClicked(int,int)", lambda index, _column: on_clicked(index))
        if on_renamed is not None:
            table.connect("cellChanged(int,int)", lambda index, _column: on_renamed(index, table.item(index, 0).text()))

    @property
    def selected(self) -> int | None:
        index = self.widget.currentRow()
        return index if 0 <= index < len(self.rows) else None

    def select(self, index: int | None) -> None:
        if index != self.selected:
            self.widget.setCurrentCell(-1 if index is None else index, 0)

    def show(self, headings: Sequence[str], rows: Sequence[Sequence[str]]) -> None:
        if (headings, rows) == (self.headings, self.rows):
            return
        self.headings, self.rows = headings, rows
        with quiet(self.widget) as table:
            table.columnCount = len(headings)
            table.rowCount = len(rows)
            table.setHorizontalHeaderLabels(list(headings))
            for index, texts in enumerate(rows):
                for column, text in enumerate(texts):
                    # Items are kept, because Qt may still be using the one whose edit led here.
                    if table.item(index, column) is None:
                        item = qt.QTableWidgetItem()
                        editable = qt.Qt.ItemIsEditable if self._editable and column == 0 else 0
                        item.setFlags(qt.Qt.ItemIsEnabled | qt.Qt.ItemIsSelectable | editable)
                        table.setItem(index, column, item)
                    table.item(index, column).setText(text)
            table.horizontalHeader().stretchLastSection = False
            table.resizeColumnsToContents()
            table.horizontalHeader().stretchLastSection = True
