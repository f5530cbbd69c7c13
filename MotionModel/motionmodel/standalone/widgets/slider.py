"""Stand-in for CTK's slider."""

from typing import Any

import qt

from motionmodel.standalone.signals import DeclaredSignal
from motionmodel.standalone.widgets.base import Setting, StandIn, quietly


class ctkSliderWidget(StandIn):
    """A slider with a spin box, for a real number."""

    valueChanged = DeclaredSignal("double")
    singleStep = Setting(1.0)
    pageStep = Setting(10.0)
    prefix = Setting("")
    suffix = Setting("")
    tracking = Setting(True)

    def __init__(self, parent: Any = None, /) -> None:
        StandIn.__init__(self, parent)
        self._slider = qt.QSlider(qt.Qt.Horizontal)
        self._spin = qt.QDoubleSpinBox()
        self._spin.maximum = 99
        self._spin.keyboardTracking = False
        self._row(self._slider, self._spin)
        self._slider.valueChanged.connect(lambda steps: self.setValue(self.minimum + steps * self.singleStep))
        self._spin.valueChanged.connect(self._changed)
        self._refresh()

    def setValue(self, value: float) -> None:
        self._spin.setValue(value)

    def setDecimals(self, decimals: int) -> None:
        self._spin.decimals = decimals

    def _set_limit(self, name: str, limit: float) -> None:
        setattr(self._spin, name, limit)
        self._refresh()

    value = property(lambda self: self._spin.value, setValue)
    decimals = property(lambda self: self._spin.decimals, setDecimals)
    minimum = property(lambda self: self._spin.minimum, lambda self, limit: self._set_limit("minimum", limit))
    maximum = property(lambda self: self._spin.maximum, lambda self, limit: self._set_limit("maximum", limit))

    def _changed(self, value: float) -> None:
        self._refresh()
        self.valueChanged.emit(value)

    def _refresh(self) -> None:
        quietly(self._spin, singleStep=self.singleStep, prefix=self.prefix, suffix=self.suffix)
        quietly(
            self._slider,
            tracking=self.tracking,
            pageStep=max(1, round(self.pageStep / self.singleStep)),
            maximum=round((self.maximum - self.minimum) / self.singleStep),
            value=round((self.value - self.minimum) / self.singleStep),
        )
