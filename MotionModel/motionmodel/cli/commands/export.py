from pathlib import Path
from typing import Annotated

import typer

from motionmodel.cli.options import Overwrite, check_horizons, option
from motionmodel.cli.reporting import progress_display, say


def command(
    result: Annotated[Path, typer.Argument(help="The folder that `track` wrote.")],
    out: Annotated[Path, option(None, "DIR", "The folder to write.")],
    frames: Annotated[
        str | None, option(None, "LIST", "`all`, or as 0,12,40-50. By default, the fullest exhale and inhale.")
    ] = None,
    what: Annotated[
        list[str] | None,
        option(
            None,
            "KIND",
            "volumes, fields, masks, uncertainty or jacobian; by default, all five. Or the whole cine: "
            "mask-sequence, trackrad or slicertrack.",
        ),
    ] = None,
    horizon: Annotated[float, option(None, "MS", "Export the prediction this far ahead.")] = 0.0,
    overwrite: Overwrite = False,
) -> None:
    """Write predicted volumes, fields, masks and uncertainty maps for chosen frames."""
    from motionmodel.workflows import ExportRequest, export

    check_horizons([horizon])
    kinds = tuple(kind.strip().lower() for given in what or () for kind in given.split(","))
    with progress_display() as progress:
        made = export(ExportRequest(result, out, frames, kinds, horizon, overwrite), progress)
    synthetic = " The volumes are synthetic." * ("volumes" in made.kinds)
    say(f"Exported {len(made.frames)} frame(s).{synthetic} {made.statement}")
    if untrusted := made.untrusted_frames:
        say(f"{untrusted} of them cannot be trusted, and do not show where the patient was. exported.csv marks them.")
