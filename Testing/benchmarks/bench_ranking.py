"""Every method, ranked on phantoms and on real data

Each column is one run of ``evaluate``. Networks have their shipped weights. Those that have none are trained on other
phantoms for a few seconds, which shows that they run and not what they could reach.
"""

import tempfile
from pathlib import Path

from motionmodel.evaluation.folders import Reading
from motionmodel.evaluation.jobs import Phantoms, evaluate
from motionmodel.evaluation.method_configs import Training
from motionmodel.evaluation.running import ScoringProtocol
from motionmodel.evaluation.summary import BASELINES, CORRECTED, IN_3D, IN_PLANE
from motionmodel.methods.table import DEFAULT, METHODS
from motionmodel.networks.catalogue import NETWORKS
from motionmodel.training.jobs import train
from motionmodel.training.recipe import recipe_for
from Testing.benchmarks.rows import Row
from Testing.real_data import DATA

PHANTOMS = 2
CINE_S = 40
BRIEF = {"steps": 150, "phantoms": 3, "check_every": 150, "checked_samples": 8}
NAMES = [*METHODS, f"cvae{CORRECTED}"]
BARE = [name for name, method in METHODS.items() if method.weights and not NETWORKS[name].shipped]


def columns(folder):
    """For each heading, the summary's rows by method."""
    for name in BARE:
        train(name, folder / name, (), recipe_for(name, BRIEF), folder / "cache", device="cpu")
    training = Training(weights={name: folder / name for name in BARE})

    def summary(subjects, reading, **protocol):
        return evaluate(
            subjects, NAMES, protocol=ScoringProtocol(samples=0, **protocol), reading=reading, training=training
        ).summary

    simulated = summary(Phantoms(PHANTOMS), Reading(model_from="pair", device="cpu"), targets=["liver", "tumour"])
    volumes = summary([DATA / "liver-mri"], Reading(device="cpu"), targets=["liver"])
    cines = summary([DATA / "liver-cine"], Reading(duration_s=CINE_S, device="cpu"), horizons_ms=[333])
    wanted = {
        "Real `liver-mri`, 3D, now": (volumes, IN_3D, 0),
        "Real `liver-cine`, in-plane, 333 ms": (cines, IN_PLANE, 333),
        "Phantoms, 3D, now": (simulated, IN_3D, 0),
        "Phantoms, 3D, 400 ms": (simulated, IN_3D, 400),
        "Phantoms, in-plane, 400 ms": (simulated, IN_PLANE, 400),
    }
    return {
        heading: {row.method: row for row in rows if (row.task, row.horizon_ms) == (task, horizon)}
        for heading, (rows, task, horizon) in wanted.items()
    }


def cell(row):
    if row is None or (row.method in BASELINES and not row.subjects):
        return "–"
    text = f"{row.figures['error_mm']:.2f} ({row.rank or 'gap'})" if row.subjects else "gap"
    return f"**{text}**" if row.rank == 1 else text


def table(found):
    """Markdown: the 3D methods and then the in-plane ones, each in order of their error on real data."""

    def order(name):
        shares = (
            rows[name].figures["error_mm"] / rows["no-motion"].figures["error_mm"]
            for rows in found.values()
            if name in rows and rows[name].subjects
        )
        return name in BASELINES, name not in next(iter(found.values())), next(shares, float("inf"))

    yield f"| Method | {' | '.join(found)} |\n|---|{'---:|' * len(found)}"
    for name in sorted([*NAMES, *BASELINES], key=order):
        title = f"`{name}`" + f", {BRIEF['steps']} steps of training" * (name in BARE)
        yield f"| {title} | {' | '.join(cell(rows.get(name)) for rows in found.values())} |"
    yield (
        "\nMean landmark error in mm (rank). A dash: not that method's task. `liver-mri`: liver landmarks of "
        f"2 subjects, from one sagittal slice. `liver-cine`: the first {CINE_S} s of 4 subjects, against automatically "
        f"followed features. Phantoms: liver and tumour of {PHANTOMS}. Models are of an exhale and an inhale. "
        "These are too few subjects for a test of significance."
    )
    for heading, rows in found.items():
        yield from (f"- {heading}, `{n}`: {row.gap}" for n, row in rows.items() if row.gap and n not in BASELINES)


def run():
    with tempfile.TemporaryDirectory() as folder:
        found = columns(Path(folder))
    for heading, rows in found.items():
        best = next(row for name, row in rows.items() if name != DEFAULT and name not in BASELINES)
        bound = best.figures["error_mm"] if heading.startswith("Real") else None
        work = f"{heading}: the default, against the best other (`{best.method}`, {best.figures['error_mm']:.2f} mm)"
        yield Row(work, rows[DEFAULT].figures["error_mm"], "mm", at_most=bound)
    print("", *table(found), sep="\n")
