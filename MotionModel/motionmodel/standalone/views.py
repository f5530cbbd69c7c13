"""Slicer's slice and 3D views. They draw off screen; a window only shows their pictures and passes on the mouse."""

import ctypes.util
import functools
import os
import sys
from typing import Any

import numpy as np
import slicer
import slicer.util
import vtk
from vtkmodules.util.numpy_support import vtk_to_numpy

from motionmodel.errors import InputError

_COMMON_MANAGERS = ("OrientationMarker", "Ruler", "Markups", "ColorLegend")
_SLICE_MANAGERS = ("VolumeGlyphSlice", "ModelSlice", "Crosshair", "ScalarBar", *_COMMON_MANAGERS)
_THREE_D_MANAGERS = ("Camera", "View", "Model", "ThreeDReformat", *_COMMON_MANAGERS)


@functools.cache
def _choose_opengl() -> None:
    # Left alone, VTK tries X first and warns on its way to EGL. Neither of these needs a display.
    if sys.platform != "linux" or "VTK_DEFAULT_OPENGL_WINDOW" in os.environ:
        return
    for library, window in (("EGL", "vtkEGLRenderWindow"), ("OSMesa", "vtkOSOpenGLRenderWindow")):
        if ctypes.util.find_library(library):
            os.environ["VTK_DEFAULT_OPENGL_WINDOW"] = window
            return
    raise InputError("The views need OpenGL, which was not found. Install the packages libegl1 and libgl1-mesa-dri.")


def register_displayable_managers(application_logic: Any) -> None:
    for factory, names, suffix in (
        (slicer.vtkMRMLSliceViewDisplayableManagerFactory.GetInstance(), _SLICE_MANAGERS, "2D"),
        (slicer.vtkMRMLThreeDViewDisplayableManagerFactory.GetInstance(), _THREE_D_MANAGERS, "3D"),
    ):
        factory.SetMRMLApplicationLogic(application_logic)
        for name in names:
            factory.RegisterDisplayableManager(f"vtkMRML{name}DisplayableManager")
        for name in ("Transforms", "Segmentations"):
            factory.RegisterDisplayableManager(f"vtkMRML{name}DisplayableManager{suffix}")


class RenderedView:
    """What the view node ``node`` shows. ``stale`` is true when it has changed since the last picture."""

    def __init__(self, node: Any) -> None:
        _choose_opengl()
        self.node = node
        self.stale = self.has_bar = True
        self.renderer = vtk.vtkRenderer()
        self.window = vtk.vtkRenderWindow()
        self.window.SetOffScreenRendering(True)
        self.window.SetMultiSamples(0)
        self.window.AddRenderer(self.renderer)
        self.interactor = vtk.vtkGenericRenderWindowInteractor()
        self.interactor.SetRenderWindow(self.window)
        self.interactor.SetInteractorStyle(vtk.vtkInteractorStyleUser())
        self.interactor.EnableRenderOff()
        self.interactor.AddObserver(vtk.vtkCommand.RenderEvent, self.invalidate)
        self.interactor.Enable()
        self.interactor.UpdateSize(480, 360)

    def invalidate(self, *_: Any) -> None:
        self.stale = True

    @property
    def size(self) -> tuple[int, int]:
        """Width and height in pixels."""
        return self.interactor.GetSize()

    def resize(self, width: int, height: int) -> None:
        if (width, height) != self.size:
            self.interactor.UpdateSize(width, height)
            self.invalidate()

    def picture(self) -> np.ndarray:
        """Draw the view: RGB bytes shaped (height, width, 3), top row first."""
        self.window.Render()
        self.stale = False
        width, height = self.size
        pixels = vtk.vtkUnsignedCharArray()
        self.window.GetPixelData(0, 0, width - 1, height - 1, 1, pixels, 0)
        return vtk_to_numpy(pixels).reshape(height, width, 3)[::-1].copy()


class _ManagedView(RenderedView):
    """A view that Slicer's displayable managers draw in, and take the mouse from."""

    def _manage(self, factory: Any, style: Any) -> None:
        self.managers = slicer.vtkMRMLDisplayableManagerGroup()
        self.managers.Initialize(factory.GetInstance(), self.renderer)
        self.managers.AddObserver(vtk.vtkCommand.UpdateEvent, self.invalidate)
        self.managers.SetMRMLDisplayableNode(self.node)
        self._style = style
        style.SetDisplayableManagers(self.managers)
        style.SetInteractor(self.interactor)


class SliceView(_ManagedView):
    def __init__(self, node: Any, application_logic: Any) -> None:
        super().__init__(node)
        self.renderer.GetActiveCamera().ParallelProjectionOn()
        self.logic = slicer.vtkMRMLSliceLogic()
        self.logic.SetMRMLApplicationLogic(application_logic)
        self.logic.SetMRMLScene(node.GetScene())
        self.logic.SetSliceNode(node)
        application_logic.GetSliceLogics().AddItem(self.logic)

        mapper = vtk.vtkImageMapper()
        mapper.SetColorWindow(255)
        mapper.SetColorLevel(127.5)
        self._image = vtk.vtkActor2D()
        self._image.SetMapper(mapper)
        self._image.GetProperty().SetDisplayLocationToBackground()
        self.renderer.AddViewProp(self._image)
        self.logic.AddObserver(vtk.vtkCommand.ModifiedEvent, self.invalidate)

        style = slicer.vtkMRMLSliceViewInteractorStyle()
        style.SetSliceLogic(self.logic)
        self._manage(slicer.vtkMRMLSliceViewDisplayableManagerFactory, style)
        self.fit_node_to_size()

    def fit_node_to_size(self) -> None:
        """Give the slice node this view's size, which closing or opening a scene overwrites."""
        if self.node.GetDimensions()[:2] != self.size:
            self.logic.ResizeSliceNode(*self.size)

    def resize(self, width: int, height: int) -> None:
        super().resize(width, height)
        self.fit_node_to_size()

    def picture(self) -> np.ndarray:
        self.fit_node_to_size()
        connection = self.logic.GetImageDataConnection()
        self._image.GetMapper().SetInputConnection(connection)
        self._image.SetVisibility(connection is not None)
        return super().picture()

    def pixel_of(self, ras: Any) -> tuple[float, float]:
        """Where a point in RAS is drawn: column and row from the top left."""
        x, y, _, _ = np.linalg.solve(slicer.util.arrayFromVTKMatrix(self.node.GetXYToRAS()), [*ras, 1])
        return x, self.size[1] - 1 - y


class ThreeDView(_ManagedView):
    def __init__(self, node: Any, application_logic: Any) -> None:
        super().__init__(node)
        self.logic = slicer.vtkMRMLViewLogic()
        self.logic.SetMRMLApplicationLogic(application_logic)
        self.logic.SetMRMLScene(node.GetScene())
        self.logic.SetName(node.GetLayoutName())
        application_logic.GetViewLogics().AddItem(self.logic)
        self._manage(slicer.vtkMRMLThreeDViewDisplayableManagerFactory, slicer.vtkMRMLThreeDViewInteractorStyle())

    def centre(self) -> None:
        """Aim the camera at what is shown, from the direction it has now."""
        was_shown = self.node.GetBoxVisible(), self.node.GetAxisLabelsVisible()
        self.node.SetBoxVisible(False)
        self.node.SetAxisLabelsVisible(False)
        self.renderer.ResetCamera()
        self.node.SetBoxVisible(was_shown[0])
        self.node.SetAxisLabelsVisible(was_shown[1])
        self.node.InvokeEvent(self.node.ResetFocalPointRequestedEvent)  # Fits the box to what is shown.
        self.invalidate()

    def picture(self) -> np.ndarray:
        self.renderer.ResetCameraClippingRange()
        return super().picture()
