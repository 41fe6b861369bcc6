"""Finds the weights that a model's own code reads, as in `x.to(self.proj.weight.dtype)`.

Such code would find codes in a quantized layer. Running the model would show the reads of one path
alone, and needs inputs that differ for each model, so this reads the source of its classes. Where
the source leaves doubt, it counts a weight as read: that costs memory, but never a wrong result.
"""

import ast
import functools
import inspect
import sys
from collections.abc import Collection, Iterator
from dataclasses import dataclass, field

import torch
from transformers import PreTrainedModel

# The attributes and indices that lead from one module to another. None is any index.
Path = tuple[str | None, ...]

_Definition = ast.ClassDef | ast.FunctionDef


@dataclass
class _Uses:
    """What the code of one class does with attributes."""

    through_self: set[Path] = field(default_factory=set)
    """Such as ("proj", "weight") for `self.proj.weight`."""
    through_variables: set[Path] = field(default_factory=set)
    """Such as ("proj", "weight") for `block.proj.weight`."""
    taken: set[Path] = field(default_factory=set)
    """What it takes from `self` without calling it, and so may have in a variable."""


def _step(node: ast.AST) -> tuple[ast.expr, str | None] | None:
    """For `x.name`, `x[index]` and `getattr(x, name)`: x, and the step from it."""
    match node:
        case ast.Attribute(value=base, attr=name, ctx=ast.Load()):
            return base, name
        case ast.Subscript(value=base, slice=key, ctx=ast.Load()):
            pass
        case ast.Call(func=ast.Name(id="getattr"), args=[base, key, *_]):
            pass
        case _:
            return None
    return base, str(key.value) if isinstance(key, ast.Constant) else None


def _collect(node: ast.AST, uses: _Uses, is_called: bool = False) -> None:
    steps: list[str | None] = []
    while step := _step(node):
        for child in ast.iter_child_nodes(node):
            if child is not step[0]:
                _collect(child, uses)
        node = step[0]
        steps.insert(0, step[1])
    path = tuple(steps)
    if isinstance(node, ast.Name) and node.id == "self":
        uses.through_self.add(path)
        if not is_called:
            uses.taken.add(path)
        elif path[-1:] in (("children",), ("values",), ("items",)):
            uses.taken.add(path[:-1])
    elif path:
        uses.through_variables.add(path)
    for child in ast.iter_child_nodes(node):
        _collect(child, uses, isinstance(node, ast.Call) and child is node.func)


@functools.lru_cache(maxsize=8)
def _definitions(module_name: str) -> dict[str, _Definition]:
    """A file's classes and functions, by name. There are none if its source is not at hand."""
    try:
        tree = ast.parse(inspect.getsource(sys.modules[module_name]))
    except (OSError, TypeError, KeyError):
        return {}
    statements: list[ast.AST] = list(tree.body)
    found: dict[str, _Definition] = {}
    for statement in statements:
        if isinstance(statement, _Definition):
            found[statement.name] = statement
        else:
            statements += ast.iter_child_nodes(statement)
    return found


@functools.lru_cache(maxsize=256)
def _uses_of(kind: type) -> _Uses:
    definitions = _definitions(kind.__module__)
    definition = definitions.get(kind.__qualname__)
    if not isinstance(definition, ast.ClassDef):
        return _Uses(through_self={(None, None)})  # Any child's weights.
    # What it overrides of `PreTrainedModel`, but for `forward`, builds or initializes the model.
    functions = [
        method
        for method in definition.body
        if isinstance(method, ast.FunctionDef)
        and (method.name == "forward" or not hasattr(PreTrainedModel, method.name))
    ]
    uses = _Uses()
    for function in functions:
        _collect(function, uses)
        for node in ast.walk(function):
            helper = definitions.get(node.id) if isinstance(node, ast.Name) else None
            if isinstance(helper, ast.FunctionDef) and helper not in functions:
                functions.append(helper)
    return uses


def _follow(module: torch.nn.Module, path: Path) -> Iterator[torch.nn.Module]:
    if not path:
        yield module
        return
    for name, child in module._modules.items():
        if child is not None and path[0] in (name, None):
            yield from _follow(child, path[1:])


def _parameters_at(module: torch.nn.Module, path: Path) -> Iterator[torch.Tensor]:
    """The first parameter along the path, unless only its device is read: codes have that too."""
    for at, step in enumerate(path):
        if path[at + 1 : at + 2] == ("device",):
            continue
        for owner in _follow(module, path[:at]):
            for name, parameter in owner._parameters.items():
                if parameter is not None and step in (name, None):
                    yield parameter


def _read_by(module: torch.nn.Module, uses: _Uses, names: set[str]) -> Iterator[torch.Tensor]:
    for path in uses.through_self:
        yield from _parameters_at(module, path)
    paths = [path for path in uses.through_variables if names.intersection(path)]
    if not paths:
        return
    held = [each for path in uses.taken for each in _follow(module, path)]
    # A loop over a list of modules puts its members in a variable.
    lists = (torch.nn.ModuleList, torch.nn.ModuleDict, torch.nn.Sequential)
    held += [member for each in held if isinstance(each, lists) for member in each.children()]
    for path in paths:
        # A path that names a layer may start at any module, however the variable came by it.
        for start in held if path[0] in names else module.modules():
            yield from _parameters_at(start, path)


def read_by_other_modules(model: torch.nn.Module, weights: Collection[str]) -> set[str]:
    """Those of these parameters that the code of any module but their own may read."""
    by_identity = {id(model.get_parameter(name)): name for name in weights}
    names = {name.rpartition(".")[2] for name in weights}
    read = set()
    for module in model.modules():
        if next(module.children(), None) is None:
            continue
        own = {id(parameter) for parameter in module.parameters(recurse=False)}
        for kind in type(module).__mro__:
            if not issubclass(PreTrainedModel, kind):
                read |= {id(each) for each in _read_by(module, _uses_of(kind), names)} - own
    return {name for identity, name in by_identity.items() if identity in read}
