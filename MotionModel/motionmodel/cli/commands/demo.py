import importlib.util
from pathlib import Path
from typing import Annotated

from motionmodel.cli.options import option
from motionmodel.cli.reporting import progress_display, say
from motionmodel.errors import InputError


def command(
    out: Annotated[
        Path | None, option(None, "DIR", "The folder to write, instead of motionmodel-demo. No viewer opens.")
    ] = None,
) -> None:
    """Track a simulated patient, print the error, and show the result."""
    if importlib.util.find_spec("slicer_core") is None:
        raise InputError(
            'The demo draws with the viewer, which is not installed. In the clone, run: pip install ".[viewer]"'
        )
    from motionmodel.standalone import demo, has_display, open_viewer

    folder = out or Path("motionmodel-demo")
    with progress_display() as progress:
        errors = demo.run_demo(folder, progress)
    ahead = f"{demo.HORIZON_MS:g} ms"
    say("A simulated patient, tracked in 3D from a sagittal cine and a 4D MRI. Mean error against the truth:")
    for what, error in errors.items():
        say(
            f"  {what}: {error.tracked:.2f} mm (not tracked: {error.unmoved:.2f} mm), "
            f"{error.covered:.0%} within the 95% radius\n"
            f"    {ahead} ahead: {error.forecast:.2f} mm (not forecast: {error.late:.2f} mm)"
        )
    say(f"Pictures and an animation are in {folder}.")
    say(f"{demo.PLAIN_SCENE} plays in any Slicer, and {demo.FULL_SCENE} opens in Motion Track.")
    if out is None and has_display():
        open_viewer([folder / demo.FULL_SCENE])
