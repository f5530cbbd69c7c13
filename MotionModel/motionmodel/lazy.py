"""Names that a package offers without importing them until they are used."""

import ast
import importlib
from collections.abc import Callable
from pathlib import Path


def exports(init_file: str) -> tuple[Callable[[str], object], Callable[[], list[str]], list[str]]:
    """A package's ``__getattr__``, ``__dir__`` and ``__all__``, from the imports in the stub beside ``init_file``.

    Type checkers read the same stub, so each name is listed once and keeps its type.
    """
    stub = ast.parse(Path(init_file).with_suffix(".pyi").read_bytes())
    imports = (node for node in stub.body if isinstance(node, ast.ImportFrom))
    homes = {alias.name: str(node.module) for node in imports for alias in node.names}

    def find(name: str) -> object:
        if name not in homes:
            raise AttributeError(f"module {Path(init_file).parent.name!r} has no attribute {name!r}")
        return getattr(importlib.import_module(homes[name]), name)

    return find, lambda: list(homes), list(homes)
