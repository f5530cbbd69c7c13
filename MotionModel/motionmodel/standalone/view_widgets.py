"""The views in a window: each widget shows an off-screen view's picture, and hands it the mouse and the keys."""

from typing import Any

import vtk
from PySide6 import QtCore, QtGui, QtWidgets
from PySide6.QtCore import Qt

from motionmodel.standalone.layout import Views
from motionmodel.standalone.views import RenderedView, SliceView, ThreeDView

_BUTTONS = {
    Qt.MouseButton.LeftButton: "Left",
    Qt.MouseButton.MiddleButton: "Middle",
    Qt.MouseButton.RightButton: "Right",
}
_KEY_NAMES = {"Esc": "Escape", "Del": "Delete", "Backspace": "BackSpace", "Space": "space"}
_WHEEL_STEP = 120


class RenderWidget(QtWidgets.QWidget):
    """The picture of one view."""

    def __init__(self, view: RenderedView) -> None:
        super().__init__()
        self.view = view
        self._image = QtGui.QImage()
        self._wheel = 0
        self.setMouseTracking(True)
        self.setFocusPolicy(Qt.FocusPolicy.WheelFocus)
        self.setAttribute(Qt.WidgetAttribute.WA_OpaquePaintEvent)

    def redraw(self) -> bool:
        """Draw the view again if it or this widget has changed, and say whether it had."""
        ratio = self.devicePixelRatio()
        self.view.resize(max(2, round(self.width() * ratio)), max(2, round(self.height() * ratio)))
        if not self.view.stale and not self._image.isNull():
            return False
        pixels = self.view.picture()
        height, width, _ = pixels.shape
        self._image = QtGui.QImage(pixels.data, width, height, 3 * width, QtGui.QImage.Format.Format_RGB888).copy()
        self.update()
        return True

    def paintEvent(self, event: Any) -> None:
        with QtGui.QPainter(self) as painter:
            painter.fillRect(self.rect(), Qt.GlobalColor.black)
            painter.drawImage(self.rect(), self._image)

    def _send(self, name: str, event: Any, key: str = "\0", key_name: str | None = None) -> None:
        at = event.position() if hasattr(event, "position") else QtCore.QPointF(self.mapFromGlobal(QtGui.QCursor.pos()))
        at = (at * self.devicePixelRatio()).toPoint()
        held = event.modifiers() if hasattr(event, "modifiers") else Qt.KeyboardModifier.NoModifier
        control, shift = (
            bool(held & key) for key in (Qt.KeyboardModifier.ControlModifier, Qt.KeyboardModifier.ShiftModifier)
        )
        interactor = self.view.interactor
        interactor.SetEventInformationFlipY(at.x(), at.y(), control, shift, key, 0, key_name)
        interactor.SetAltKey(bool(held & Qt.KeyboardModifier.AltModifier))
        interactor.InvokeEvent(name)

    def _send_button(self, what: str, event: Any) -> None:
        if event.button() in _BUTTONS:
            self._send(f"{_BUTTONS[event.button()]}Button{what}Event", event)

    def mousePressEvent(self, event: Any) -> None:
        self._send_button("Press", event)

    def mouseReleaseEvent(self, event: Any) -> None:
        self._send_button("Release", event)

    def mouseDoubleClickEvent(self, event: Any) -> None:
        self._send_button("DoubleClick", event)

    def mouseMoveEvent(self, event: Any) -> None:
        self._send("MouseMoveEvent", event)

    def enterEvent(self, event: Any) -> None:
        self._send("EnterEvent", event)

    def leaveEvent(self, event: Any) -> None:
        self._send("LeaveEvent", event)

    def wheelEvent(self, event: Any) -> None:
        self._wheel += event.angleDelta().y()
        if abs(self._wheel) >= _WHEEL_STEP:
            self._send("MouseWheelForwardEvent" if self._wheel > 0 else "MouseWheelBackwardEvent", event)
            self._wheel = 0

    def keyPressEvent(self, event: Any) -> None:
        typed = event.text() if len(event.text()) == 1 and "!" <= event.text() <= "~" else ""
        name = typed or QtGui.QKeySequence(event.key()).toString()
        self._send("KeyPressEvent", event, typed or "\0", _KEY_NAMES.get(name, name))


class ViewFrame(QtWidgets.QWidget):
    """A view under its coloured bar, which for a slice holds the orientation and the slider."""

    def __init__(self, view: RenderedView, parent: QtWidgets.QWidget) -> None:
        super().__init__(parent)
        self.view = view
        self.canvas = RenderWidget(view)
        self.bar = bar = QtWidgets.QWidget()
        bar.setObjectName("bar")
        colour = QtGui.QColor.fromRgbF(*view.node.GetLayoutColor()).name()
        bar.setStyleSheet(f"#bar {{background: {colour}}} QLabel {{color: black}}")
        bar.setFixedHeight(self.fontMetrics().height() + 12)
        self._controls = QtWidgets.QHBoxLayout(bar)
        self._controls.setContentsMargins(4, 0, 4, 0)
        self.label = QtWidgets.QLabel()
        self._controls.addWidget(self.label)
        layout = QtWidgets.QVBoxLayout(self)
        layout.setContentsMargins(0, 0, 1, 1)
        layout.setSpacing(0)
        layout.addWidget(bar)
        layout.addWidget(self.canvas, 1)
        if isinstance(view, ThreeDView):
            self._add_button("Centre", view.centre)
            self._controls.addStretch()

    def _add_button(self, text: str, action: Any) -> None:
        button = QtWidgets.QToolButton(autoRaise=True)
        button.setText(text)
        button.clicked.connect(lambda: action())
        self._controls.addWidget(button)

    def refresh(self) -> None:
        self.canvas.redraw()


class SliceFrame(ViewFrame):
    def __init__(self, view: SliceView, parent: QtWidgets.QWidget) -> None:
        super().__init__(view, parent)
        self._logic = view.logic
        self._first_mm, self._step_mm = 0.0, 1.0
        self._add_button("Fit", view.logic.FitSliceToBackground)
        self.orientation = QtWidgets.QComboBox(placeholderText="Oblique")
        self.orientation.addItems(["Axial", "Sagittal", "Coronal"])
        self.orientation.textActivated.connect(lambda name: view.node.SetOrientation(name))
        self.slider = QtWidgets.QSlider(Qt.Orientation.Horizontal)
        self.slider.setPageStep(1)
        self.slider.valueChanged.connect(lambda step: view.logic.SetSliceOffset(self._first_mm + step * self._step_mm))
        self._offset = QtWidgets.QLabel(alignment=Qt.AlignmentFlag.AlignRight | Qt.AlignmentFlag.AlignVCenter)
        self._offset.setFixedWidth(self.fontMetrics().horizontalAdvance("R 0000.0 mm"))
        for control in (self.orientation, self.slider, self._offset):
            self._controls.addWidget(control)

    def refresh(self) -> None:
        if not self.canvas.redraw():
            return
        limits, step, offset = [0.0, 0.0], vtk.reference(1.0), self._logic.GetSliceOffset()
        self._logic.GetSliceOffsetRangeResolution(limits, step)
        self._first_mm, self._step_mm = limits[0], float(step) or 1.0
        with QtCore.QSignalBlocker(self.slider):
            self.slider.setRange(0, round((limits[1] - limits[0]) / self._step_mm))
            self.slider.setValue(round((offset - self._first_mm) / self._step_mm))
        self._offset.setText(_position(self.view.node, offset))
        self.orientation.setCurrentIndex(self.orientation.findText(self.view.node.GetOrientation()))


def _position(slice_node: Any, offset_mm: float) -> str:
    """A slice's offset, as a distance to the right, left, front and so on where it has one such direction."""
    for axis, letters in enumerate(("LR", "PA", "IS")):
        along = slice_node.GetSliceToRAS().GetElement(axis, 2)
        if abs(along) > 0.999:
            return f"{letters[along * offset_mm >= 0]} {abs(offset_mm):.1f} mm"
    return f"{offset_mm:.1f} mm"


class ViewArea(QtWidgets.QWidget):
    """The views of the scene's layout, each in its place."""

    def __init__(self, views: Views) -> None:
        super().__init__()
        self._views = views
        self.frames: dict[str, ViewFrame] = {}
        self.setMinimumSize(480, 360)

    def refresh(self) -> None:
        """Follow the layout, and draw the views that have changed."""
        if self._views.paused or self._views.node.GetScene().IsBatchProcessing():
            return
        boxes = self._views.boxes()
        for name in boxes.keys() - self.frames.keys():
            view = self._views[name]
            self.frames[name] = (SliceFrame if isinstance(view, SliceView) else ViewFrame)(view, self)
        width, height = self._views.size = self.width(), self.height()
        for name, frame in self.frames.items():
            frame.setVisible(name in boxes)
            if name in boxes:
                left, top, right, bottom = boxes[name]
                place = QtCore.QRectF(left * width, top * height, (right - left) * width, (bottom - top) * height)
                frame.setGeometry(place.toRect())
                frame.bar.setVisible(frame.view.has_bar)
                frame.label.setText(frame.view.node.GetLayoutLabel())
                frame.refresh()
