"""MotionModel: 3D breathing motion, now and ahead of time, from a 2D cine.

The names in ``__init__.pyi`` are imported when first used, so that importing the package never loads torch.
docs/python.md describes them, and the rest of the public interface.
"""

from motionmodel.lazy import exports

__version__ = "0.2.0"
__getattr__, __dir__, __all__ = exports(__file__)
