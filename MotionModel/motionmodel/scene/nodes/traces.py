"""Breathing traces as table nodes."""

from typing import TYPE_CHECKING, Any

import numpy as np
import vtk
from vtkmodules.util.numpy_support import numpy_to_vtk, vtk_to_numpy

from motionmodel.errors import InputError
from motionmodel.scene.nodes.lifetime import add_node
from motionmodel.translation import tr as _

if TYPE_CHECKING:
    from motionmodel.io.tables import SurrogateTrace


def add_trace(trace: "SurrogateTrace", name: str) -> Any:
    node = add_node("Table", name)
    for heading, values in zip(("time_s", *trace.names), (trace.times_s, *trace.values.T), strict=True):
        column = numpy_to_vtk(np.ascontiguousarray(values, np.float64), True, vtk.VTK_DOUBLE)
        column.SetName(heading)
        node.AddColumn(column)
    return node


def read_columns(node: Any) -> dict[str, list[Any]]:
    """By their headings. A table that Slicer loaded itself holds text, which the reader of traces understands."""
    table = node.GetTable()
    columns = [table.GetColumn(n) for n in range(table.GetNumberOfColumns())]
    if not columns or table.GetNumberOfRows() < 2:
        raise InputError(_("{name} holds no trace. Choose another table.").format(name=node.GetName()))
    return {
        column.GetName(): vtk_to_numpy(column).tolist()
        if column.IsNumeric()
        else [column.GetVariantValue(n).ToString() for n in range(table.GetNumberOfRows())]
        for column in columns
    }
