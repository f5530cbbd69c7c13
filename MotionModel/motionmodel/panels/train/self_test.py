"""The module's self-test: a real, tiny training on simulated patients."""

import os
import tempfile
from pathlib import Path
from unittest import mock

import numpy as np
import slicer

from motionmodel.networks.catalogue import read_weights, weights_file
from motionmodel.panels.host import Host
from motionmodel.panels.train.monitor import saved_points
from motionmodel.panels.train.panel import TrainPanel
from motionmodel.scene.logic import library

_RECIPE = 'start = "shipped"\nsteps = 4\nlearning_rate = 0.0002\nphantoms = 2\nchecked_samples = 16\n'
_MOST_ERROR = 0.8
"""As a share of the error with no motion."""


def self_test(host: Host) -> None:
    """Carry on training the demonstration weights, and raise unless the new ones follow a held-out phantom."""
    with (
        tempfile.TemporaryDirectory(dir=slicer.app.temporaryPath, ignore_cleanup_errors=True) as folder,
        mock.patch.dict(os.environ, {library.FOLDER_VARIABLE: folder}),  # The user's own models stay as they are.
    ):
        panel = TrainPanel(host)
        try:
            tab, recipe = panel.tabs["Train"], Path(folder, "recipe.toml")
            recipe.write_text(_RECIPE, encoding="utf-8")
            tab.choose("cvae")
            tab.open_recipe(recipe)
            tab.train()
            panel.tasks.wait()
            if (model := library.chosen("cvae", tab.name)) is None or model.shipped:
                raise AssertionError("Training gave no model.")
            if not panel.monitor.points or panel.monitor.points != saved_points(model.folder):
                raise AssertionError("The live curves are not those that were saved.")
            before, after = (read_weights(path)[0] for path in (weights_file("cvae"), model.weights))
            if all(np.array_equal(before[name], after[name]) for name in before if before[name].ndim > 1):
                raise AssertionError("Training did not change the weights.")
            if not model.record["error_mm"] < _MOST_ERROR * model.record["unmoved_mm"]:
                raise AssertionError(model.description)
        finally:
            panel.cleanup()
