"""Remedies in the command line's words."""

from collections.abc import Collection

from motionmodel.errors import Remedy, Wording

_UNITS = ("_ms", "_mm", "_s", "_percent", "_hz", "_degrees", "_mm_per_min")


def option_names(name: str) -> tuple[str, ...]:
    """An input's option has its name, less its unit, or the singular of that: ``horizons_ms`` is ``--horizon``."""
    bare = next((name.removesuffix(unit) for unit in _UNITS if name.endswith(unit)), name)
    return name, bare, bare.removesuffix("s")


class FlagWording(Wording):
    """Offers only the remedies that a command with these ``flags`` has."""

    def __init__(self, flags: Collection[str]) -> None:
        self._flags = flags

    def sentence(self, remedy: Remedy) -> str | None:
        spellings = ("--" + name.replace("_", "-") for name in option_names(remedy.name))
        flag, words = next((flag for flag in spellings if flag in self._flags), None), remedy.words
        if remedy.action == "run":
            return f"{words} with `{remedy.name}`"
        phrases = {
            "give": f"give {words} with {flag}",
            "omit": f"leave {flag} out",
            "enable": f"add {flag} {words}",
            "check": f"check that {flag} {words}",
        }
        return phrases[remedy.action] if flag else None
