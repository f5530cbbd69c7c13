import functools
import itertools
import re
import subprocess
import sys

import numpy as np
import pytest

from motionmodel.lessons import LESSONS
from motionmodel.lessons.lesson import Slider, before_vote
from motionmodel.lessons.patient import liver_patient
from motionmodel.phantom import INHALE

ORGANS, ONE_SLICE, LATENCY, FAILURE, SORTING, STRATEGIES, MARGINS, BREATH_HOLD = LESSONS


@functools.cache
def made(kind):
    return kind()


def shown(kind, **values):
    return made(kind).show(**{**kind.starts(), **values})


def numbers(showing, caption):
    return [float(number) for number in re.findall(r"\d+\.?\d*", showing.readings[caption])]


def curve(showing, name):
    return np.asarray(next(curve.y for curve in showing.chart.curves if curve.name == name))


@pytest.mark.parametrize(("kind", "option"), list(zip(LESSONS, (2, 0, 1, 2, 2, 1, 0, 0), strict=True)))
def test_the_computed_answer_is_the_one_that_the_explanation_argues_for(kind, option):
    assert made(kind).answer().option == option


@pytest.mark.parametrize("kind", LESSONS)
def test_the_sliders_work_at_both_ends_together_and_stay_on_the_chart(kind):
    seen = []
    for end in ("low", "high"):
        showing = shown(kind, **{c.name: getattr(c, end) for c in kind.controls if isinstance(c, Slider)})
        assert "nan" not in str(showing.readings)
        low, high = showing.chart.y_range
        values = np.concatenate([np.ravel(curve.y) for curve in showing.chart.curves])
        assert np.mean((low <= values) & (values <= high)) > 0.9
        seen.append(showing.readings)
    assert seen[0] != seen[1]


@pytest.mark.parametrize("kind", LESSONS)
def test_before_the_vote_there_are_pictures_and_no_figures(kind):
    showing = before_vote(shown(kind))
    assert showing.pictures
    assert not showing.readings
    assert not showing.chart.curves


@pytest.mark.parametrize("kind", [kind for kind in LESSONS if "percent" in kind.starts()])
def test_the_lungs_are_emptiest_at_50_percent(kind):
    inhale, exhale = (shown(kind, percent=percent).pictures[-1] for percent in (0, 50))
    dark = inhale.window[0] + 0.15 * np.ptp(inhale.window)
    assert (exhale.image.data < dark).sum() < (inhale.image.data < dark).sum()


def test_organs_move_as_the_phantom_does():
    patient = liver_patient()
    true = np.linalg.norm(patient.move(patient.tumour.centroid, INHALE) - patient.tumour.centroid)
    assert numbers(shown(ORGANS), "Liver tumour moves") == pytest.approx([true], abs=0.2)
    assert numbers(shown(ORGANS, dome_mm=32), "Liver tumour moves") == pytest.approx([2 * true], rel=0.05)
    assert numbers(shown(ORGANS), "Spine moves") == [0]


def test_the_error_grows_away_from_the_slice_and_does_not_depend_on_earlier_sliders():
    first = shown(ONE_SLICE, drift_mm=8)
    assert numbers(first, "Error in the slice")[0] < 1 < numbers(first, "Error 60 mm from it")[0]
    shown(ONE_SLICE, depth=2, chest=1)
    assert np.array_equal(*(curve(s, "Error of the prediction") for s in (first, shown(ONE_SLICE, drift_mm=8))))


def test_the_late_beam_is_the_tumour_one_latency_ago():
    showing = shown(LATENCY, latency_ms=600)
    truth, late, forecast = (curve(showing, name)[100:] for name in ("True tumour", "Late beam", "Forecast beam"))
    assert late[3:] == pytest.approx(truth[:-3], abs=0.6)
    assert np.std(forecast - truth) < 0.5 * np.std(late - truth)


def test_a_clean_cine_is_trusted_and_within_its_radius():
    showing = shown(FAILURE)
    assert np.all(curve(showing, "True error") < curve(showing, "Stated 95% radius"))
    assert not len(curve(showing, "Untrusted frame"))
    assert numbers(shown(FAILURE, lost_percent=100), "Untrusted frames") == [6, 6]


def test_only_uneven_breathing_leaves_sorting_artefacts():
    def difference(**values):
        sorted_, truth = shown(SORTING, **values).pictures
        return np.mean(np.abs(sorted_.image.data - truth.image.data) > 200)

    assert difference(irregularity=0) < 0.001
    assert difference(irregularity=2) > max(0.01, difference(irregularity=2, by="Amplitude"))


def test_a_narrower_gate_trades_time_for_volume():
    gates = [numbers(shown(STRATEGIES, window=window), "Gating") for window in (10, 60, 100)]
    for narrow, wide in itertools.pairwise(gates):
        assert np.all(np.less(narrow, wide))
    assert numbers(shown(STRATEGIES), "Tracking")[0] <= gates[0][0] < numbers(shown(STRATEGIES), "ITV")[0]


def test_the_margin_across_the_motion_is_van_herks_worked_by_hand():
    showing = shown(MARGINS, systematic_mm=3, random_mm=4, motion_mm=1, fractions=16, penumbra_mm=3.2)
    # A sixteenth of the random variance is systematic: 2.5 √10 + 1.645 (√(15 + 3.2²) − 3.2).
    assert numbers(showing, "Margins")[0] == pytest.approx(10.9, abs=0.06)


def test_the_lessons_need_no_package_that_slicer_lacks():
    script = """
import sys
from importlib.machinery import PathFinder
from motionmodel.standalone import supply_qt
supply_qt()
from motionmodel.panels.packages import REQUIREMENTS

class Lacking(PathFinder):
    @classmethod
    def find_spec(cls, name, *where):
        return None if name in REQUIREMENTS else super().find_spec(name, *where)

sys.meta_path[sys.meta_path.index(PathFinder)] = Lacking
import motionmodel.panels.lessons.panel
from motionmodel.lessons import LESSONS
for kind in LESSONS:
    kind().show(**kind.starts())
"""
    subprocess.run([sys.executable, "-c", script], check=True)
