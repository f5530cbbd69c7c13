"""What makes a widget written in Python behave like one of Slicer's C++ widgets."""

import functools
import inspect
import re
from collections.abc import Callable
from typing import Any

import qt

from motionmodel.standalone.signals import DeclaredSignal


class Setting:
    """A Qt property with no callable getter or setter. Writing it refreshes the widget."""

    def __init__(self, default: Any) -> None:
        self._default = default

    def __set_name__(self, owner: type, name: str) -> None:
        self._name = f"_{name}_setting"

    def __get__(self, widget: Any, owner: type) -> Any:
        return self if widget is None else getattr(widget, self._name, self._default)

    def __set__(self, widget: Any, value: Any) -> None:
        if isinstance(self._default, tuple) and not isinstance(value, list | tuple):
            raise AttributeError(f"This property takes a list, not {value!r}.")
        setattr(widget, self._name, type(self._default)(value))  # In PythonQt, vars(widget) is only a copy.
        widget._refresh()


def _as_slot(method: Callable[..., Any]) -> Callable[..., Any]:
    # A C++ slot takes no keywords, and a signal passes it every argument, whether it wants them or not.
    @functools.wraps(method)
    def call(*arguments: Any) -> Any:
        return method(*arguments)

    return call


class StandIn(qt.QWidget):
    """Public names are those of the real widget; no others can be set."""

    def __init_subclass__(cls) -> None:
        for name, member in list(vars(cls).items()):
            if inspect.isfunction(member) and not name.startswith("_"):
                setattr(cls, name, _as_slot(member))

    def __init__(self, parent: Any = None, /) -> None:
        qt.QWidget.__init__(self, parent)
        self._watched: dict[str, list[tuple[Any, int]]] = {}

    def __setattr__(self, name: str, value: Any) -> None:
        is_own = name.startswith("_") or isinstance(getattr(type(self), name, None), Setting | property)
        if not is_own and callable(getattr(self, name)):
            raise AttributeError(f"{name!r} cannot be set on a {type(self).__name__}.")
        super().__setattr__(name, value)

    def connect(self, signature: str, slot: Callable[..., Any], /) -> bool:
        signal = self._own_signal(signature)
        return signal.connect(slot) if signal else qt.QWidget.connect(self, signature, slot)

    def disconnect(self, signature: str, *slot: Callable[..., Any]) -> bool:
        signal = self._own_signal(signature)
        return signal.disconnect(*slot) if signal else qt.QWidget.disconnect(self, signature, *slot)

    def _own_signal(self, signature: str) -> Any:
        name, _, types = re.sub(r"const |[ &)]", "", signature).partition("(")
        declared = getattr(type(self), name, None)
        return (
            getattr(self, name)
            if isinstance(declared, DeclaredSignal) and types == ",".join(map(str, declared.types))
            else None
        )

    def _refresh(self) -> None:
        """Bring the widget up to date with its settings and nodes."""

    def _row(self, *widgets: Any) -> None:
        layout = qt.QHBoxLayout(self)
        layout.setContentsMargins(0, 0, 0, 0)
        for widget in widgets:
            layout.addWidget(widget)

    def _watch(self, role: str, subjects: list[Any], *events: Any, then: Callable[[], None] | None = None) -> None:
        """Refresh on these events of these VTK objects, in place of the objects that had the role before."""

        def changed(*_: Any) -> None:
            if self:
                (then or self._refresh)()
            else:
                self._watch(role, [])

        for subject, tag in self._watched.pop(role, []):
            subject.RemoveObserver(tag)
        self._watched[role] = [
            (subject, subject.AddObserver(event, changed))
            for subject in subjects
            if subject is not None
            for event in events or ["ModifiedEvent"]
        ]


def quietly(widget: Any, **properties: Any) -> None:
    """Set properties of an inner widget without its signals."""
    widget.blockSignals(True)
    for name, value in properties.items():
        setattr(widget, name, value)
    widget.blockSignals(False)
