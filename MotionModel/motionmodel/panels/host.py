"""What a panel asks of the application around it: desktop Slicer, or the standalone window."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any, Protocol

import numpy as np
import qt

from motionmodel.errors import InputError
from motionmodel.panels.remedies import worded


class Host(Protocol):
    """A host inherits from this. The methods with a body work the same in both."""

    def select_module(self, name: str) -> None:
        """Switch to another module, such as ``MotionTrack``."""

    def capture(self) -> np.ndarray:
        """All the views as they are laid out, freshly drawn: RGB bytes shaped (height, width, 3)."""
        ...

    def install_packages(self, pip_arguments: Sequence[str]) -> None:
        """Run ``pip install``, or raise."""

    def install_torch(self, version_requirement: str) -> None:
        """Install the build of torch that suits this computer, or raise. This is asked only where Slicer's PyTorch
        extension is."""
        self.install_packages([f"torch{version_requirement}"])

    def packages_folder(self) -> Path:
        """Where packages for the worker alone are kept."""
        ...

    def main_window(self) -> Any:
        """The parent for dialogs."""

    def show_error(self, message: str) -> None:
        self._ask(qt.QMessageBox.Critical, message, qt.QMessageBox.Ok)

    def confirm(self, question: str) -> bool:
        return self._ask(qt.QMessageBox.Question, question, qt.QMessageBox.Ok | qt.QMessageBox.Cancel)

    @contextmanager
    def showing_errors(self) -> Iterator[None]:
        """Show the user a wrong input or an unusable file in the block, in place of raising it."""
        try:
            yield
        except (InputError, OSError) as error:
            self.show_error(worded(error))

    def _ask(self, icon: int, text: str, buttons: int) -> bool:
        # slicer.util's boxes read their text as HTML and copy it to the log, and ours may name a patient's files.
        box = qt.QMessageBox(self.main_window())
        box.windowTitle = "MotionModel"
        box.textFormat = qt.Qt.PlainText
        box.text = text
        box.setIcon(icon)
        box.setStandardButtons(buttons)
        answer = box.exec_()
        box.deleteLater()
        return answer == qt.QMessageBox.Ok
