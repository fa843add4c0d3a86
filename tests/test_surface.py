"""The public names and signatures are those in surface.txt, and the manual has each of them."""

import dataclasses
import functools
import inspect
import pydoc
import re
import typing

import margins
from margins import estimators, plot, textbook
from margins._cli.arguments import parser
from tests.support import ROOT

MODULES = (margins, estimators, plot, textbook)
NOT_CALLED = (
    margins.Formulation, margins.Model, margins.Solution, textbook.Example,
    margins.MarginsError, margins.MarginsWarning, margins.NotSeparableError, margins.InputError,
)  # fmt: skip


def signature(function):
    """The names, kinds and defaults of the arguments."""
    bare = [
        parameter.replace(annotation=inspect.Parameter.empty)
        for name, parameter in inspect.signature(function).parameters.items()
        if name != "self" and not name.startswith("_")
    ]
    return re.sub(r"<class '[\w.]*\.(\w+)'>", r"\1", str(inspect.Signature(bare)))


def ours(value):
    return getattr(value, "__module__", "").partition(".")[0] == "margins"


def members(kind):
    """What a class's own code offers, leaving out what it inherits from other packages."""
    found = {}
    for base in filter(ours, reversed(kind.__mro__)):
        fields = dataclasses.fields(base) if dataclasses.is_dataclass(base) else ()
        found |= {field.name: None for field in fields}
        found |= {name: getattr(base, name, None) for name in vars(base)}
    hidden = r"_|set_.*_request|onnx_parser"  # the last two are for scikit-learn and skl2onnx
    return {name: found[name] for name in sorted(found) if not re.match(hidden, name)}


def classes_in(hint):
    if inspect.isclass(hint) and ours(hint) and not inspect.isabstract(hint):
        yield hint
    for part in typing.get_args(hint):
        yield from classes_in(part)


def results(value):
    """The classes of margins that a function returns, or that a class holds in public fields."""
    hints = inspect.get_annotations(value)
    if inspect.isfunction(value):
        hints = {"return": hints.get("return")}
    hints = {**hints, "solution": getattr(value, "__orig_bases__", [None])[0]}  # Posed[Solution]
    return [kind for name, hint in hints.items() if name[0] != "_" for kind in classes_in(hint)]


def public():
    """Every public class and function."""
    return set(filter(callable, (getattr(m, name) for m in MODULES for name in m.__all__)))


def surface():
    """A line for each public name and member, and the classes that those lines speak of."""
    lines, reached = [], []
    for module in MODULES:
        for name in module.__all__:
            value = getattr(module, name)
            made_by_users = callable(value) and value not in NOT_CALLED
            lines.append(f"{module.__name__}.{name}{signature(value) if made_by_users else ''}")
            reached += [value] if inspect.isclass(value) else results(value) if ours(value) else []
    for kind in reached:  # it grows, so results that have no public name are covered too
        found = results(kind)
        for name, value in members(kind).items():
            called = inspect.isfunction(value)
            lines.append(f"{kind.__name__}.{name}{signature(value) if called else ''}")
            found += results(value) if called else []
        found += kind.__subclasses__() if kind.__name__.endswith("Figures") else []
        reached += [new for new in dict.fromkeys(found) if new not in reached]
    for name, command in parser()._subparsers._group_actions[0].choices.items():
        options = sorted(set(re.findall(r"(?<![\w-])--?[a-zA-Z][\w-]*", command.format_usage())))
        lines.append(f"margins {name} {' '.join(options)}")
    return list(dict.fromkeys(lines)), set(filter(members, reached))


def test_the_public_surface_is_the_promised_one():
    assert surface()[0] == (ROOT / "tests/fixtures/surface.txt").read_text("utf-8").splitlines()


def test_the_reference_has_a_page_for_every_public_name_and_result():
    listed = re.findall(r"^   ~?([\w.]+)$", (ROOT / "docs/reference.rst").read_text("utf-8"), re.M)
    assert {pydoc.locate(f"margins.{name}") for name in listed} == public() | surface()[1]


def test_the_manual_shows_every_command_and_option():
    pages = {ROOT / "README.md", *(ROOT / "docs").glob("*.md")} - {ROOT / "docs/architecture.md"}
    manual = "\n".join(page.read_text("utf-8") for page in pages)
    code = " ".join(re.findall(r"```.*?```|`[^`]+`", manual, re.DOTALL))
    shown = {*re.findall(r"\w+", code), *re.findall(r"--?[\w-]+", code), "-h"}
    for line in surface()[0]:
        if line.startswith("margins "):
            assert set(line.split()[1:]) <= shown, line


source_of = functools.cache(inspect.getsource)


def undescribed(value):
    """The arguments and members of a function or a class that no docstring speaks of."""
    text, names = inspect.getdoc(value) or "", []
    if inspect.isfunction(value) or (value in public() and value not in NOT_CALLED):
        names += [name for name in inspect.signature(value).parameters if name[0] != "_"]
    for name, member in members(value).items() if inspect.isclass(value) else ():
        source = "".join(map(source_of, filter(ours, value.__mro__)))
        if inspect.isfunction(member) or isinstance(member, (property, functools.cached_property)):
            names += [] if inspect.getdoc(member) else [name]
        elif not re.search(rf'{name}\b.*\n +"""', source):
            names.append(name)
    return sorted(set(names) - set(re.findall(r"\w+", text)))


def test_the_docstrings_describe_every_argument_and_member():
    missing = {value.__name__: undescribed(value) for value in public() | surface()[1]}
    assert {name: names for name, names in missing.items() if names} == {}
