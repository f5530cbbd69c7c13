"""How PythonQt calls what is connected to a signal, and signals that follow it. No Qt."""

import inspect
import sys
from collections.abc import Callable
from typing import Any


class Unsupported(AttributeError):
    """A construct that the stand-ins refuse, because PythonQt would reject it or might answer otherwise."""


def deliver(slot: Callable[..., Any], arguments: tuple[Any, ...]) -> None:
    """Call ``slot``. Only plain functions and methods are spared the arguments they have no place for."""
    function = slot.__func__ if inspect.ismethod(slot) else slot
    if inspect.isfunction(function) and not function.__code__.co_flags & inspect.CO_VARARGS:
        arguments = arguments[: function.__code__.co_argcount - inspect.ismethod(slot)]
    try:
        slot(*arguments)
    except Exception:
        sys.excepthook(*sys.exc_info())


class Emitter:
    """One object's signal, with ``count`` arguments."""

    def __init__(self, sender: Any, count: int) -> None:
        self._sender = sender
        self._count = count
        self._slots: list[Callable[..., Any]] = []

    def connect(self, slot: Callable[..., Any], /) -> bool:
        self._slots.append(slot)
        return True

    def disconnect(self, slot: Callable[..., Any] | None = None, /) -> bool:
        if slot in self._slots:
            self._slots.remove(slot)
            return True
        if slot is None and self._slots:
            self._slots.clear()
            return True
        return False

    def emit(self, *arguments: Any) -> None:
        if len(arguments) != self._count:
            raise ValueError(f"This signal takes {self._count} arguments.")
        if not self._sender.signalsBlocked():
            for slot in tuple(self._slots):
                deliver(slot, arguments)

    __call__ = emit


class DeclaredSignal:
    """``qt.Signal``: a signal declared in a Python subclass of a Qt class."""

    def __init__(self, *types: type | str) -> None:
        self.types = types

    def __set_name__(self, owner: type, name: str) -> None:
        self._name = f"_{name}_signal"

    def __get__(self, instance: Any, owner: type) -> Any:
        if instance is None:
            return self
        if not hasattr(instance, "blockSignals"):
            raise Unsupported("qt.Signal works only in a subclass of qt.QObject or of a widget.")
        if not hasattr(instance, self._name):
            setattr(instance, self._name, Emitter(instance, len(self.types)))
        return getattr(instance, self._name)
