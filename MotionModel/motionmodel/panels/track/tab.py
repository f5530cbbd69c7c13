"""What every tab of the panel is given, and what it can answer to."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from typing import Any

import qt

from motionmodel.panels.first_run import ensure_installed
from motionmodel.panels.host import Host
from motionmodel.panels.tasks import TaskBar
from motionmodel.scene.logic.tasks import Task
from motionmodel.scene.session import Session
from motionmodel.scene.tracked_cine import TrackedCine


class Tab(ABC):
    """A step of a panel, or a section of one. A subclass fills ``layout`` in ``build``.

    Controls change the session, never each other. ``refresh`` then brings them all in line with it.
    """

    title = ""

    def __init__(self, host: Host, session: Session, tasks: TaskBar) -> None:
        self.host, self.session, self.settings, self.tasks = host, session, session.settings, tasks
        self.widget = qt.QWidget()
        self.layout = qt.QVBoxLayout(self.widget)
        self.build()

    @abstractmethod
    def build(self) -> None:
        """Make the controls."""

    def add(self, *widgets: Any) -> None:
        for widget in widgets:
            self.layout.addWidget(widget)

    @property
    def available(self) -> bool:
        """Whether there is what it needs."""
        return True

    @property
    def study(self) -> TrackedCine:
        """The result, for a tab that needs one."""
        assert self.session.study is not None
        return self.session.study

    def enter(self) -> None:  # noqa: B027
        """The user has turned to this tab."""

    def leave(self) -> None:  # noqa: B027
        """The user has turned away."""

    def refresh(self) -> None:  # noqa: B027
        """Something has changed, while this tab is in front."""

    def frame_changed(self) -> None:  # noqa: B027
        """Playback has stepped, while this tab is in front."""

    def guarded(self, action: Callable[..., Any], *bound: Any) -> Callable[..., None]:
        """A slot that calls ``action``, shows the user any bad input, and then refreshes the panel."""

        def slot(*given: Any) -> None:
            with self.host.showing_errors():
                action(*bound, *given)
            self.session.changed.notify()

        return slot

    def setter(self, name: str) -> Callable[[Any], None]:
        """A slot that changes one of the session's settings."""
        return self.guarded(lambda value: self.session.choose(**{name: value}))

    def start(self, task: Task) -> None:
        """Run a task that needs the optional packages, first offering to install them."""
        if ensure_installed(self.host):
            self.tasks.start(task)
