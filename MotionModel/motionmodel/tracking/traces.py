"""Forecasting a recorded trace."""

from collections.abc import Sequence

import numpy as np
from numpy.typing import ArrayLike

from motionmodel.errors import InputError
from motionmodel.forecasting.forecaster import Forecast, Forecaster
from motionmodel.progress import Progress, silent

_COLUMNS_TOGETHER = 3


def forecast_trace(
    times_s: ArrayLike, values: ArrayLike, horizons_s: Sequence[float], progress: Progress = silent
) -> Forecast:
    """Forecast each row of ``values`` (rows, columns) from the rows up to it, as (rows, horizons, columns).

    Columns are taken three at a time, as one position or one rotation, so later ones never affect the first three.
    """
    times = np.asarray(times_s, float)
    table = np.column_stack([np.asarray(values, float)])
    if len(table) != len(times):
        raise InputError(f"The trace has {len(times)} times, but {len(table)} rows of values. Give one row for each.")
    groups = [slice(first, first + _COLUMNS_TOGETHER) for first in range(0, table.shape[1], _COLUMNS_TOGETHER)]
    forecasters = [Forecaster(horizons_s) for _ in groups]
    result = Forecast(*np.empty((2, len(times), len(horizons_s), table.shape[1])))
    for row, time_s in enumerate(times.tolist()):
        progress("Forecasting", row / len(times))
        for columns, forecaster in zip(groups, forecasters, strict=True):
            forecast = forecaster.update(time_s, table[row, columns])
            result.values[row, :, columns], result.deviations[row, :, columns] = forecast.values, forecast.deviations
    return result
