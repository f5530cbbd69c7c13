"""Remedies in the command line's words."""

from collections.abc import Collection

from motionmodel.errors import Remedy, Wording

_UNITS = ("_ms", "_mm", "_s", "_percent")


class FlagWording(Wording):
    """Offers only the remedies that a command with these ``flags`` has.

    An input's flag is its name without its unit, or the singular of that: ``horizons_ms`` is ``--horizon``.
    """

    def __init__(self, flags: Collection[str]) -> None:
        self._flags = flags

    def _flag(self, name: str) -> str | None:
        bare = next((name.removesuffix(unit) for unit in _UNITS if name.endswith(unit)), name)
        spellings = ("--" + word.replace("_", "-") for word in (name, bare, bare.removesuffix("s")))
        return next((flag for flag in spellings if flag in self._flags), None)

    def sentence(self, remedy: Remedy) -> str | None:
        flag, words = self._flag(remedy.name), remedy.words
        if remedy.action == "run":
            return f"{words} with `{remedy.name}`"
        phrases = {
            "give": f"give {words} with {flag}",
            "omit": f"leave {flag} out",
            "enable": f"add {flag} {words}",
            "check": f"check that {flag} {words}",
        }
        return phrases[remedy.action] if flag else None
