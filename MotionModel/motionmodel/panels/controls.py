"""Short ways to make the plain controls of a panel, and to update them without hearing back."""

import html
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from contextlib import contextmanager
from typing import Any

import ctk
import qt
import slicer

from motionmodel.forecasting.forecaster import LONGEST_HORIZON_S
from motionmodel.translation import tr as _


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


def emphasised(widget: Any, scale: float = 1.0) -> Any:
    """In bold. With a style sheet, a widget would keep its old colours when the application's style changes."""
    font = qt.QFont(widget.font)
    font.setBold(True)
    if font.pointSizeF() > 0:
        font.setPointSizeF(scale * font.pointSizeF())
    widget.font = font
    return widget


def swatch(colour: Sequence[float]) -> Any:
    """An icon of an RGB colour, whose channels are 0 to 1."""
    square = qt.QPixmap(12, 12)
    square.fill(qt.QColor.fromRgbF(*map(float, colour)))
    return qt.QIcon(square)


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
    widget = emphasised(button(text, tip, action))
    widget.minimumHeight = 2 * widget.fontMetrics().height()
    return widget


def tool_button(text: str, tip: str, action: Callable[[], None], checkable: bool = False) -> Any:
    """Narrower than a ``button``, for several in a row."""
    widget = qt.QToolButton()
    widget.text, widget.toolTip, widget.checkable = text, tip, checkable
    widget.setSizePolicy(qt.QSizePolicy.Preferred, qt.QSizePolicy.Fixed)
    widget.connect("clicked()", action)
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
    layout.setSpacing(4)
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
    """Set it with ``show_node``. It also moves on by itself, perhaps to another patient's node, and that is unheard."""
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


def show_node(selector: Any, node: Any) -> None:
    with quiet(selector):  # Slicer's selector would say that the user had chosen it.
        selector.setCurrentNode(node)


def slider(most: float, step: float, unit: str, tip: str, action: Callable[[float], None]) -> Any:
    widget = ctk.ctkSliderWidget()
    widget.decimals = len(f"{step:g}".partition(".")[2])
    widget.maximum = most
    widget.singleStep = widget.pageStep = step
    widget.suffix = f" {unit}".rstrip()
    widget.toolTip, widget.minimumWidth = tip, 180
    widget.connect("valueChanged(double)", action)
    return widget


def horizon_slider(action: Callable[[float], None]) -> Any:
    tip = _("Show where everything will be this long after each frame, from that frame and earlier.")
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
    box.minimumWidth = box.fontMetrics().horizontalAdvance("000.0 mm") + 10  # Slicer's own would be twice that.
    box.toolTip = tip
    box.connect("valueChanged(double)", action)
    return box


def required_number(unit: str, action: Callable[[float], None] = lambda _value: None) -> Any:
    """For a positive number that has no safe default: it starts at 0, shown as not given."""
    box = number(0, 100, 3, unit, "", action)
    box.singleStep, box.specialValueText = 0.05, _("not given")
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

    def paint(self, colours: Sequence[Sequence[float]]) -> None:
        """Give each entry a swatch."""
        for index, colour in enumerate(colours):
            self.widget.setItemIcon(index, swatch(colour))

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

    def paint(self, colours: Sequence[Sequence[float] | None]) -> None:
        """Give each row a swatch, or none."""
        with quiet(self.widget):
            for index, colour in enumerate(colours):
                self.widget.item(index, 0).setIcon(qt.QIcon() if colour is None else swatch(colour))
            self.widget.resizeColumnToContents(0)

    def fit_height(self, most_rows: int) -> None:
        """Be just tall enough for the rows, up to ``most_rows``."""
        table = self.widget
        height = table.horizontalHeader().sizeHint.height() + 2 * table.frameWidth
        too_wide = sum(map(table.columnWidth, range(table.columnCount))) > table.viewport().width
        height += table.horizontalScrollBar().sizeHint.height() * too_wide
        table.setFixedHeight(height + table.verticalHeader().defaultSectionSize * min(len(self.rows), most_rows))

    def select(self, index: int | None) -> None:
        if index != self.selected:
            self.widget.setCurrentCell(-1 if index is None else index, 0)

    def show(self, headings: Sequence[str], rows: Sequence[Sequence[str]]) -> None:
        if (headings, rows) == (self.headings, self.rows):
            return
        self.headings, self.rows = headings, rows
        with quiet(self.widget) as table:
            table.horizontalHeader().highlightSections = False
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


class Legend:
    """Swatches, each beside its name."""

    def __init__(self) -> None:
        self.widget = qt.QLabel()
        self.widget.textFormat, self.widget.wordWrap = qt.Qt.RichText, True
        self.colours: Mapping[str, Sequence[float]] = {}

    def show(self, colours: Mapping[str, Sequence[float]]) -> None:
        self.colours = colours
        entries = (
            f'<font color="{qt.QColor.fromRgbF(*map(float, colour)).name()}">■</font>&nbsp;'
            + html.escape(name).replace(" ", "&nbsp;")
            for name, colour in colours.items()
        )
        show_text(self.widget, " &nbsp; ".join(entries))
