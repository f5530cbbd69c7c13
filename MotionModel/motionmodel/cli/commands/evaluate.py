from pathlib import Path
from typing import Annotated

import typer

from motionmodel.cli import options
from motionmodel.cli.options import option
from motionmodel.cli.reporting import progress_display, say
from motionmodel.errors import InputError

_SCORING, _PHANTOMS, _TRAINING = "Scoring", "Without subjects", "Networks"


def _named_files(pairs: list[str]) -> dict[str, Path]:
    files = {}
    for pair in pairs:
        name, _, path = pair.partition("=")
        if not path:
            raise InputError(f"--weights {pair} does not say whose they are.", f"write it as cvae={pair}")
        files[name.strip().lower()] = Path(path).expanduser()
    return files


def command(
    out: Annotated[Path, option(None, "DIR", "The folder for the tables and report.html.")],
    subjects: Annotated[
        list[Path] | None, typer.Argument(help="A folder of subjects, or each one's images. Without any, phantoms.")
    ] = None,
    method: Annotated[
        list[str] | None, option(None, "NAME", "Can be repeated; NAME+correct adds the correction. By default, all.")
    ] = None,
    study: Annotated[
        str, option(None, "NAME", "compare, shift, position, planes, drift, depth, frames, ablation or latent.")
    ] = "compare",
    horizon: Annotated[
        list[float] | None, option(_SCORING, "MS", "Besides 0; can be repeated. 400 by default.")
    ] = None,
    targets: Annotated[list[str] | None, option(_SCORING, "TEXT", "Only labels that start so; likewise.")] = None,
    model_from: Annotated[str | None, option(_SCORING, "KIND", "4d, pair or volume. By default, the best.")] = None,
    duration: Annotated[float | None, option(_SCORING, "S", "The length of each cine.", min=1, max=3600)] = None,
    warm_up: Annotated[float, option(_SCORING, "S", "The start of each cine, which is not scored.", min=0)] = 15.0,
    samples: Annotated[int, option(_SCORING, "N", "Frames whose images and fields are scored.", min=0, max=200)] = 5,
    phantoms: Annotated[int | None, option(_PHANTOMS, "N", "How many phantoms; 6 by default.", min=1)] = None,
    seed: Annotated[int | None, option(_PHANTOMS, "N", "The first one's seed; 0 by default.", min=0)] = None,
    contrast: Annotated[str | None, option(_PHANTOMS, "NAME", "mri (the default), t1, ct or ultrasound.")] = None,
    train: Annotated[
        bool, typer.Option("--train", help="Train them, leaving each subject out in turn.", rich_help_panel=_TRAINING)
    ] = False,
    weights: Annotated[list[str] | None, option(_TRAINING, "NAME=FILE", "In place of the shipped ones.")] = None,
    recipe: Annotated[Path | None, option(_TRAINING, "FILE.toml", "Train as `train` would, not fine-tune.")] = None,
    steps: Annotated[int | None, option(_TRAINING, "N", "The length of each training.", min=1)] = None,
    cache: Annotated[Path | None, option(_TRAINING, "DIR", "Keep the trainings here, to resume them.")] = None,
    spacing: options.Spacing = None,
    interval: options.Interval = None,
    device: options.Device = None,
    overwrite: options.Overwrite = False,
) -> None:
    """Score methods side by side on your subjects or on phantoms, or repeat one of the papers' studies."""
    from motionmodel.evaluation.summary import summary_lines
    from motionmodel.workflows.evaluating import EvaluateRequest, evaluate

    request = EvaluateRequest(
        out,
        tuple(subjects or ()),
        tuple(method or ()),
        study,
        horizons_ms=tuple(horizon or ()),
        targets=tuple(targets or ()),
        model_from=model_from,
        duration_s=duration,
        warm_up_s=warm_up,
        samples=samples,
        phantoms=phantoms,
        seed=seed,
        contrast=contrast,
        train=train,
        weights=_named_files(weights or []),
        recipe=recipe,
        steps=steps,
        cache=cache,
        overrides=options.overrides(spacing, interval),
        device=device,
        overwrite=overwrite,
    )
    with progress_display() as progress:
        found = evaluate(request, progress)
    for line in summary_lines(found.summary):
        say(line)
    say(f"Wrote the tables and {found.page.name} in {out}.")
