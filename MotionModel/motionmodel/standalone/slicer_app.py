"""The part of the desktop's ``slicer.app`` that scene code may use, under the desktop's names."""

from typing import TYPE_CHECKING, Any

import vtk

if TYPE_CHECKING:
    from motionmodel.standalone.application import Application
    from motionmodel.standalone.layout import Views


class _ViewWidget:
    """Stands in for a slice, 3D or plot widget, and for the view within it."""

    def __init__(self, view: Any) -> None:
        self._view = view

    def sliceView(self) -> "_ViewWidget":
        return self

    threeDView = plotView = sliceView

    def controllerWidget(self) -> "_ViewWidget":
        return self

    def setVisible(self, visible: bool) -> None:
        """Of the controller, which is the view's bar."""
        self._view.has_bar = visible

    def renderWindow(self) -> Any:
        return self._view.window

    def chart(self) -> Any:
        return self._view.chart

    def cornerAnnotation(self) -> Any:
        """These views draw none."""
        return vtk.vtkCornerAnnotation()

    def scheduleRender(self) -> None:
        self._view.invalidate()


class _LayoutManager:
    def __init__(self, views: "Views") -> None:
        self._views = views

    def viewWidget(self, node: Any) -> _ViewWidget | None:
        return _ViewWidget(self._views[node.GetLayoutName()]) if node.GetLayoutName() in self._views else None


class SlicerApp:
    """Stands in for ``qSlicerApplication``."""

    def __init__(self, application: "Application") -> None:
        self._application = application

    @property
    def temporaryPath(self) -> str:
        return self._application.temporary_path

    def applicationLogic(self) -> Any:
        return self._application.logic

    def layoutManager(self) -> _LayoutManager:
        return _LayoutManager(self._application.views)

    def processEvents(self) -> None:
        self._application.process_events()

    def pauseRender(self) -> None:
        self._application.views.paused += 1

    def resumeRender(self) -> None:
        self._application.views.paused -= 1
