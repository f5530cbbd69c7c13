"""The ``motionmodel`` program."""

import importlib
import os
import pkgutil
import signal
import sys
import threading
import time
from collections.abc import Sequence
from typing import Annotated

import typer

from motionmodel import __version__
from motionmodel.cli import commands
from motionmodel.cli.remedies import FlagWording
from motionmodel.cli.reporting import complain, emit, is_worker
from motionmodel.errors import InputError

_CLEAN_UP_S = 1.0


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


def _stop_when_closed(pipe: int) -> None:
    # Slicer starts a worker through a launcher, and killing the launcher would leave this process running.
    while os.read(pipe, 4096):
        pass
    signal.raise_signal(signal.SIGINT)
    time.sleep(_CLEAN_UP_S)
    os._exit(130)


def main(arguments: Sequence[str] | None = None) -> None:
    """Run one command and exit: with status 2 and one message if the input was wrong."""
    if is_worker():
        emit(pid=os.getpid())
        signal.signal(signal.SIGINT, signal.default_int_handler)
        # On Windows, a thread that waits on standard input itself blocks the loading of numpy's libraries.
        pipe = os.dup(0)
        os.dup2(os.open(os.devnull, os.O_RDONLY), 0)
        threading.Thread(target=_stop_when_closed, args=(pipe,), daemon=True).start()
    application, arguments = _application(), sys.argv[1:] if arguments is None else arguments
    try:
        application(arguments, prog_name="motionmodel")
    except InputError as error:
        command = typer.main.get_group(application).commands[arguments[0]]
        flags = {flag for parameter in command.params for flag in parameter.opts}
        complain(FlagWording(flags)(error.cause, error.remedies))
    except OSError as error:
        complain(f"{error.filename or 'A file'}: {error.strerror or error}. Check the path, its rights and the disk.")
    except MemoryError:
        complain("There is not enough memory for these images. Close other programs, or crop the images.")
    sys.exit(2)
