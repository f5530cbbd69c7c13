"""Text that is marked for translation is in the form that Slicer's tools extract."""

import ast
from pathlib import Path

PACKAGE = Path(__file__).parents[2] / "MotionModel" / "motionmodel"
SOURCES = {file: text for file in PACKAGE.rglob("*.py") if "import tr as _\n" in (text := file.read_text("utf-8"))}
SCOPES = ast.FunctionDef | ast.Lambda | ast.ListComp | ast.SetComp | ast.DictComp | ast.GeneratorExp


def _marked(tree):
    return [node for node in ast.walk(tree) if isinstance(node, ast.Call) and ast.unparse(node.func) == "_"]


def _binds_underscore(scope):
    """Whether ``_`` is a throwaway name in a function or comprehension itself, rather than in one within it."""
    for node in ast.iter_child_nodes(scope):
        stored = isinstance(node, ast.Name) and isinstance(node.ctx, ast.Store) and node.id == "_"
        if stored or getattr(node, "arg", "") == "_" or (not isinstance(node, SCOPES) and _binds_underscore(node)):
            return True
    return False


def test_only_plain_strings_are_marked():
    assert SOURCES
    for file, text in SOURCES.items():
        for call in _marked(ast.parse(text)):
            assert [type(argument) for argument in call.args] == [ast.Constant], f"{file}:{call.lineno}"
            assert not ast.get_source_segment(text, call)[:-1].rstrip().endswith(","), f"{file}:{call.lineno}"
        for node in ast.walk(ast.parse(text)):
            assert not (isinstance(node, ast.JoinedStr) and _marked(node)), f"{file}:{node.lineno}"


def test_no_throwaway_name_hides_the_function():
    for file, text in SOURCES.items():
        for node in ast.walk(ast.parse(text)):
            if isinstance(node, SCOPES) and _marked(node):
                assert not _binds_underscore(node), f"{file}:{node.lineno}"
