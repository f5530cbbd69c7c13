"""Stand-ins for Slicer's own widgets. They use ``qt`` alone, so they also run on real PythonQt."""

import slicer

from motionmodel.standalone.fallback import supply_qt


def supply_widgets() -> None:
    """Give ``slicer`` the widget classes that it has on the desktop."""
    supply_qt()
    from motionmodel.standalone.widgets import selector

    slicer.qMRMLNodeComboBox = selector.qMRMLNodeComboBox
