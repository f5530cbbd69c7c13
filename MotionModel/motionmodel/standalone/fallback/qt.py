"""Slicer's ``qt`` module, over PySide6."""

from motionmodel.standalone.pythonqt.proxies import class_named as __getattr__
from motionmodel.standalone.signals import DeclaredSignal as Signal

__all__ = ["Signal", "__getattr__"]
