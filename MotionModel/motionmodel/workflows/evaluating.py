"""Scoring methods side by side, from files to files."""

from dataclasses import dataclass, field
from pathlib import Path

from motionmodel.errors import InputError
from motionmodel.evaluation.summary import PAGE_FILE, SUMMARY_FILE, SummaryRow
from motionmodel.io.atomic import atomic_folder
from motionmodel.io.images import NO_OVERRIDES, Overrides
from motionmodel.progress import Progress, silent

_FILES = (SUMMARY_FILE, "subjects.csv", "errors.csv", "tests.csv", PAGE_FILE)


@dataclass(frozen=True)
class EvaluateRequest:
    """The arguments of ``evaluation.jobs.evaluate``, with the fields of its protocol, reading and training.

    Without ``subjects``, it scores a number of ``phantoms`` of one ``contrast``, from ``seed`` on.
    """

    out: Path
    subjects: tuple[Path, ...] = ()
    methods: tuple[str, ...] = ()
    study: str = "compare"
    horizons_ms: tuple[float, ...] = ()
    targets: tuple[str, ...] = ()
    model_from: str | None = None
    duration_s: float | None = None
    warm_up_s: float = 15.0
    samples: int = 5
    phantoms: int | None = None
    seed: int | None = None
    contrast: str | None = None
    train: bool = False
    weights: dict[str, Path] = field(default_factory=dict)
    recipe: Path | None = None
    steps: int | None = None
    cache: Path | None = None
    overrides: Overrides = NO_OVERRIDES
    device: str | None = None
    overwrite: bool = False


@dataclass(frozen=True)
class EvaluateResult:
    """The rows of the summary, in order of rank within each horizon, and the report's ``page``."""

    summary: tuple[SummaryRow, ...]
    page: Path


def evaluate(request: EvaluateRequest, progress: Progress = silent) -> EvaluateResult:
    """Check that ``out`` can be written, then run the evaluation and write its tables and page there."""
    from motionmodel.evaluation import folders, jobs, method_configs, page, results, running

    if request.subjects and (request.phantoms, request.seed, request.contrast) != (None, None, None):
        raise InputError("Phantoms, with their seed and contrast, replace the subjects.", "give one or the other")
    usual, model_from = jobs.Phantoms(), request.model_from and request.model_from.lower()
    contrast = (request.contrast or usual.contrast).lower()
    horizons = request.horizons_ms or running.ScoringProtocol.horizons_ms
    inputs = (*request.subjects, request.recipe, *request.weights.values())
    with atomic_folder(request.out, inputs, _FILES, request.overwrite) as folder:
        found = jobs.evaluate(
            request.subjects or jobs.Phantoms(request.phantoms or usual.count, request.seed or 0, contrast),
            request.methods,
            request.study.lower(),
            protocol=running.ScoringProtocol(horizons, request.warm_up_s, request.samples, request.targets),
            reading=folders.Reading(request.overrides, model_from, request.duration_s, request.device),
            training=method_configs.Training(request.weights, request.recipe, request.steps, request.cache),
            train=request.train,
            progress=progress,
        )
        if not found.scores:
            reasons = " ".join(dict.fromkeys(row.gap for row in found.summary))
            raise InputError(f"Nothing could be scored. {reasons}", "see docs/evaluation.md")
        results.write_tables(folder, found)
        (folder / PAGE_FILE).write_text(page.page(found), encoding="utf-8")
    return EvaluateResult(tuple(found.summary), request.out / PAGE_FILE)
