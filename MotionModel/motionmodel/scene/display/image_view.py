"""An input by itself, to be looked at and drawn on: a cine in its own plane, or a volume in three."""

from typing import Any

import numpy as np

from motionmodel.imaging import Grid
from motionmodel.scene.display import layouts, views
from motionmodel.scene.display.borrowed import BorrowedViews
from motionmodel.scene.display.captions import PLAIN, SYNTHETIC, WARNING
from motionmodel.scene.display.view_text import describe_plane
from motionmodel.scene.nodes.image_refs import describe_frame
from motionmodel.scene.nodes.images import frame_of, read_volume
from motionmodel.translation import tr as _


class ImageView:
    """``point`` is the LPS place that a volume's views pass through. The segment ``without`` is not drawn."""

    def __init__(self, node: Any, borrowed: BorrowedViews, point: np.ndarray | None, without: str = "") -> None:
        self.node, self._borrowed, self.point, self.without = node, borrowed, point, without
        self.layout = "cine" if read_volume(node).grid.is_slice else "volume"
        self._plane: Grid | None = None

    def arrange(self) -> None:
        grid, self._plane = read_volume(self.node).grid, None
        self._borrowed.take(self.layout, bars=not grid.is_slice)
        self.put_volumes()
        for name in () if grid.is_slice else views.visible_slices():
            through = self.point if self.point is not None and grid.contains(self.point) else grid.centre
            self._borrowed.aim.across(name, grid, through)

    def put_volumes(self) -> None:
        for name in views.visible_slices():
            views.show_volumes(name, self.node)

    def show_frame(self, status: str) -> None:
        image = read_volume(self.node)
        if image.grid.is_slice and not (self._plane and image.grid.matches(self._plane)):
            self._plane = image.grid
            self._borrowed.aim.along(layouts.ACQUIRED, image.grid)
        title, colour = (_("Synthetic"), SYNTHETIC) if "synthetic" in self.node.GetName() else (_("Acquired"), PLAIN)
        for name, caption in self._borrowed.captions.items():
            parts = describe_plane(caption, name, image.is_oriented), describe_frame(self.node, frame_of(self.node))
            caption.show(title, " · ".join(filter(None, parts)), status, colour, WARNING)
