"""The part of Slicer's ``ctk`` module that the panels use."""

from motionmodel.standalone.widgets.collapsible import ctkCollapsibleButton
from motionmodel.standalone.widgets.slider import ctkSliderWidget

__all__ = ["ctkCollapsibleButton", "ctkSliderWidget"]
