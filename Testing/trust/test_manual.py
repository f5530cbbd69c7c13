"""What the manual names exists in the program."""

import ast
import inspect
import pkgutil
import re
from functools import cache

import pytest

import motionmodel
from motionmodel.methods.table import METHODS
from motionmodel.reconstruction.methods import METHODS as SORTERS
from Testing.trust import command_reference
from Testing.trust.manual import PAGES, ROOT, first_cells, prose, text_of

PACKAGE = ROOT / "MotionModel" / "motionmodel"
PUBLIC = [name for cell in first_cells("python.md", "Name") for name in re.findall(r"`(.+?)`", cell)]
SLICERS_OWN = {
    "View > Extensions Manager",
    "Edit > Application Settings > Modules",
    "Additional module paths",
    "Developer mode",
    "PyTorch Utils",
}


@cache
def strings():
    """Every string in the program, without the docstrings."""
    nodes = [node for file in PACKAGE.parent.rglob("*.py") for node in ast.walk(ast.parse(file.read_bytes()))]
    docstrings = {node.value for node in nodes if isinstance(node, ast.Expr)}
    return "\n".join(str(node.value) for node in nodes if isinstance(node, ast.Constant) and node not in docstrings)


def found_in(page, pattern):
    return set(re.findall(pattern, " ".join(prose(page).split())))


def test_the_command_reference_is_the_programs_own():
    assert text_of("commands.md") == command_reference.reference(), "run python -m Testing.trust.command_reference"


def test_the_python_reference_has_every_exported_name():
    assert set(motionmodel.__all__) <= {re.match(r"\w+", name)[0] for name in PUBLIC}


def resolved(name):
    """A field of a dataclass may exist only on its instances."""
    owner, _, last = f"motionmodel.{name}".rpartition(".")
    fields = getattr(pkgutil.resolve_name(owner), "__dataclass_fields__", {})
    return fields.get(last) or pkgutil.resolve_name(f"{owner}.{last}")


@pytest.mark.parametrize("stated", PUBLIC, ids=lambda stated: stated.partition("(")[0])
def test_a_public_name_has_the_stated_signature(stated):
    """The page may leave out optional parameters, and writes ``...`` for a default that is no literal."""
    name, bracket, rest = stated.partition("(")
    thing = resolved(name)
    if not bracket:
        return
    claimed = inspect.signature(eval(f"lambda {rest[:-1]}: None")).parameters
    real = {key: parameter for key, parameter in inspect.signature(thing).parameters.items() if key != "self"}
    by_place = [key for key, parameter in claimed.items() if parameter.kind != parameter.KEYWORD_ONLY]
    assert by_place == list(real)[: len(by_place)]
    for key, parameter in claimed.items():
        actual = real.pop(key)
        assert parameter.kind == actual.kind
        assert parameter.default == actual.default or (parameter.default is ... and actual.default is not actual.empty)
    assert all(parameter.default is not parameter.empty for parameter in real.values())


def test_the_architecture_names_real_code():
    names = found_in("architecture.md", r"`([a-z]+(?:\.\w+)+)`") - {"constraints.txt"}
    assert len(names) > 10
    for name in names:
        resolved(name)


def test_every_method_is_described():
    assert METHODS.keys() - found_in("published-methods.md", r"`([\w-]+)`") == {"default"}
    assert SORTERS.keys() <= found_in("reconstruction.md", r"`(\w+)`")


def test_troubleshooting_quotes_real_messages():
    quoted = first_cells("troubleshooting.md", "Message")
    assert len(quoted) > 30
    assert [words for words in quoted if words not in strings()] == []


def test_the_readme_lists_every_page():
    assert set(PAGES) - found_in("README.md", r"([\w-]+\.md)\)") == {"README.md"}


def test_the_program_names_only_pages_that_exist():
    sources = "".join(file.read_text(encoding="utf-8") for file in PACKAGE.rglob("*.py"))
    assert set(re.findall(r"docs/([\w-]+\.md)", sources)) <= set(PAGES)


@pytest.mark.parametrize("page", PAGES)
def test_every_link_leads_somewhere(page):
    for target, anchor in found_in(page, r"\]\((?!http)([^)#]*)#?([^)]*)\)"):
        file = PAGES[page].parent / (target or page)
        assert file.exists(), target
        if anchor:
            headings = re.findall(r"^#+ (.*)", prose(file.name), re.MULTILINE)
            assert anchor in {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}


@pytest.mark.parametrize("page", sorted(PAGES.keys() - {"CHANGELOG.md"}))
def test_every_option_file_and_button_exists(page):
    parameters = [parameter for command in command_reference.PROGRAM.commands.values() for parameter in command.params]
    options = {"--help", *(name for parameter in parameters for name in parameter.opts + parameter.secondary_opts)}
    assert found_in(page, r"(?<![\w-])--[a-z][a-z-]*") <= options

    files = found_in(page, r"`([a-z_T][\w/]*/[a-z_]+\.py)`")
    assert [name for name in files if not ((PACKAGE / name).exists() or (ROOT / name).exists())] == []

    # Bold words are controls, unless they are a whole sentence.
    controls = found_in(page, r"\*\*([A-Z][^*]*[^*.])\*\*") - SLICERS_OWN
    assert [words for words in controls if words not in strings()] == []
