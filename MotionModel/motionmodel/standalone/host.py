"""The standalone counterparts of the calls that only desktop Slicer has."""

from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from motionmodel.errors import InputError
from motionmodel.panels.host import Host
from motionmodel.standalone.application import Application


class StandaloneHost(Host):
    """``window`` is a ``qt`` widget or None, and ``select_module`` switches its panel."""

    def __init__(
        self, application: Application, window: Any = None, select_module: Callable[[str], Any] = lambda name: None
    ) -> None:
        self._application, self._window, self._select_module = application, window, select_module

    def main_window(self) -> Any:
        return self._window

    def select_module(self, name: str) -> None:
        self._select_module(name)

    def capture(self) -> np.ndarray:
        return self._application.views.picture(*self._application.views.size)

    def install_packages(self, pip_arguments: Sequence[str]) -> None:
        quoted = " ".join(f'"{argument}"' for argument in pip_arguments)
        raise InputError(f"This viewer leaves its Python environment to you. Run: pip install {quoted}")

    def packages_folder(self) -> Path:
        return Path(self._application.temporary_path, "worker-packages")
