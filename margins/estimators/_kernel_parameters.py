"""A kernel's fields as scikit-learn's nested parameters, such as `kernel__gamma`."""

from dataclasses import fields, is_dataclass, replace
from typing import Any

from margins._base.errors import InputError
from margins._kernels.kernels import Kernel


def _parts(value: Any) -> dict[str, Any] | None:
    """The fields of a kernel, or a list's kernels by their positions. None for anything else."""
    if isinstance(value, Kernel):
        own: Any = fields(value) if is_dataclass(value) else ()
        return {field.name: getattr(value, field.name) for field in own if field.init}
    if isinstance(value, list | tuple) and value and all(isinstance(k, Kernel) for k in value):
        return {str(position): kernel for position, kernel in enumerate(value)}
    return None


def parameters_of(own: dict[str, Any]) -> dict[str, Any]:
    """These parameters, and those of every kernel among them."""
    found = dict(own)
    for name, value in own.items():
        found |= {f"{name}__{k}": v for k, v in parameters_of(_parts(value) or {}).items()}
    return found


def with_parameters(own: dict[str, Any], changes: dict[str, Any]) -> dict[str, Any]:
    """The changes to `own`, where a new kernel stands for all those within the old one."""
    found, nested = dict(changes), dict[str, dict[str, Any]]()
    for key in changes:
        name, _, inner = key.partition("__")
        value = changes.get(name, own.get(name))
        if inner and name in own and not hasattr(value, "set_params"):
            nested.setdefault(name, {})[inner] = found.pop(key)
    for name, inner_changes in nested.items():
        found[name] = _changed(name, found.get(name, own[name]), inner_changes)
    return found


def _changed(name: str, value: Any, changes: dict[str, Any]) -> Any:
    parts = _parts(value) or {}
    new = with_parameters(parts, changes)
    if unknown := sorted(new.keys() - parts.keys()):
        remedy = "Give a kernel object, such as mg.RBF(gamma=1)"
        remedy = f"It has {sorted(parameters_of(parts))}" if parts else remedy
        raise InputError(f"{name} is {value!r}, which has no parameter {unknown[0]}. {remedy}.")
    if isinstance(value, list | tuple):
        return type(value)((parts | new).values())
    return replace(value, **new)
