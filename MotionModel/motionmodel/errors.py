"""The one error that a user's input can cause, and the parts from which each interface words it."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal

Action = Literal["give", "omit", "enable", "check", "run", "advise"]


@dataclass(frozen=True)
class Remedy:
    """One way to mend an input. Make it with ``give``, ``omit``, ``enable``, ``check`` or ``run``.

    Attributes:
        name: The field of a request, or the parameter of a function, that would mend it; for ``run``, a workflow.
        words: The rest of the sentence, which holds in every interface.
    """

    action: Action
    name: str
    words: str = ""


def give(name: str, what: str) -> Remedy:
    """As ``give("interval_s", "the seconds between frames")``."""
    return Remedy("give", name, what)


def omit(name: str) -> Remedy:
    """Leave an input out."""
    return Remedy("omit", name)


def enable(name: str, purpose: str) -> Remedy:
    """Switch an input on, as ``enable("photons", "to state that it is of photons")``."""
    return Remedy("enable", name, purpose)


def check(name: str, claim: str) -> Remedy:
    """As ``check("setup", "belongs to this cine")``."""
    return Remedy("check", name, claim)


def run(workflow: str, task: str) -> Remedy:
    """Use another workflow, as ``run("reconstruct", "sort it")``."""
    return Remedy("run", workflow, task)


class Wording:
    """Words remedies for a Python caller. The command line and the panels each have a subclass."""

    def sentence(self, remedy: Remedy) -> str | None:
        """One remedy, with no capital or full stop. None if this interface does not offer it."""
        name, words = f"`{remedy.name}`", remedy.words
        return {
            "give": f"pass {words} as {name}",
            "omit": f"leave {name} out",
            "enable": f"pass `{remedy.name}=True` {words}",
            "check": f"check that {name} {words}",
            "run": f"{words} with `workflows.{remedy.name}`",
        }[remedy.action]

    def __call__(self, cause: str, remedies: Sequence[Remedy]) -> str:
        """The cause, and then the remedies on offer as alternatives."""
        worded = (remedy.words if remedy.action == "advise" else self.sentence(remedy) for remedy in remedies)
        offered = ", or ".join(dict.fromkeys(filter(None, worded)))
        gap = "" if cause.endswith("\n") else " "
        return f"{cause}{gap}{offered[0].upper()}{offered[1:]}." if offered else cause


class InputError(Exception):
    """Wrong or unusable input.

    Attributes:
        cause: Whole sentences that name the file and what is wrong with it. They name no flag, control or parameter.
        remedies: Alternatives. One that needs no input of ours, such as "export it again", is given as plain words.
    """

    def __init__(self, cause: str, *remedies: Remedy | str) -> None:
        super().__init__(cause, *remedies)
        self.cause = cause
        self.remedies = tuple(Remedy("advise", "", r) if isinstance(r, str) else r for r in remedies)

    def __str__(self) -> str:
        return Wording()(self.cause, self.remedies)

    def about(self, subject: object) -> InputError:
        """The same error, led by the file or subject that it came from."""
        return InputError(f"{subject}: {self.cause}", *self.remedies)
