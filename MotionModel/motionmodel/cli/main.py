"""The ``motionmodel`` program."""

import importlib
import io
import pkgutil
import sys
from collections.abc import Sequence
from typing import Annotated

import typer

from motionmodel import __version__
from motionmodel.cli import commands
from motionmodel.cli.remedies import FlagWording
from motionmodel.errors import InputError
from motionmodel.workflows.running import explaining_system_errors


def _print_version(wanted: bool) -> None:
    if wanted:
        print(__version__)
        raise typer.Exit


def _options(
    version: Annotated[
        bool, typer.Option("--version", callback=_print_version, is_eager=True, help="Print the version.")
    ] = False,
) -> None:
    """3D breathing motion, now and ahead of time, from a 2D cine."""


def _application() -> typer.Typer:
    application = typer.Typer(
        callback=_options, no_args_is_help=True, add_completion=False, pretty_exceptions_enable=False
    )
    for module in pkgutil.iter_modules(commands.__path__):
        application.command(module.name)(importlib.import_module(f"{commands.__name__}.{module.name}").command)
    return application


def main(arguments: Sequence[str] | None = None) -> None:
    """Run one command and exit: with status 2 and one message if the input was wrong."""
    for stream in (sys.stdout, sys.stderr):
        if isinstance(stream, io.TextIOWrapper):
            stream.reconfigure(errors="backslashreplace")  # Redirected, Windows writes in a code page that lacks much.
    application, arguments = _application(), sys.argv[1:] if arguments is None else arguments
    try:
        with explaining_system_errors():
            application(arguments, prog_name="motionmodel")
    except InputError as error:
        command = typer.main.get_group(application).commands[arguments[0]]
        flags = {flag for parameter in command.params for flag in parameter.opts}
        print(f"Error: {FlagWording(flags)(error.cause, error.remedies)}", file=sys.stderr)
    sys.exit(2)
