"""Text in the user's language: ``from motionmodel.translation import tr as _``, then ``_("{n} frames").format(n=n)``.

Slicer's tools find only ``_`` around a plain string, so there is no f-string inside it or around it.
"""

import sys
from collections.abc import Callable

# Slicer's function names the context after its caller's file, so it cannot be wrapped. Only the desktop loads it.
tr: Callable[[str], str] = getattr(sys.modules.get("slicer.i18n"), "tr", str)
