"""Writes the type stub of `genbound.experiments`, whose functions are made only at run time."""

import inspect
import textwrap
from collections.abc import Iterator
from typing import Any

from pydantic import BaseModel

from genbound import experiments
from genbound.reports.rounding import kinds_of_part

_HEAD = """\
# Written by `python -m scripts.generate` from the declarations.
from collections.abc import Mapping, Sequence
from typing import Any, Literal, TypeAlias

from genbound.operations.operation import Progress
"""
_DATA = """
# An array, a table, a model, a file's Path, or a dict that chooses columns of one of those.
Data: TypeAlias = Any
"""


def _holds_data(kinds: tuple[Any, ...]) -> bool:
    """Whether a result's field is, or contains, something that callers get as arrays or tables."""
    for kind in filter(inspect.isclass, kinds):
        if issubclass(kind, BaseModel):
            if any(_holds_data(kinds_of_part((kind,), name)) for name in kind.model_fields):
                return True
        elif kind.__module__.startswith("genbound.data"):
            return True
    return False


def _function(function: Any) -> Iterator[str]:
    signature = inspect.signature(function)
    result = signature.return_annotation
    returned = result.__name__
    if loaded := [f for f in result.model_fields if _holds_data(kinds_of_part((result,), f))]:
        returned = f"_Loaded{returned}"
        yield f"\nclass {returned}({result.__name__}):"
        yield from (f"    {field}: Data" for field in loaded)
    yield f"\ndef {function.__name__}("
    is_keyword = False
    for parameter in signature.parameters.values():
        if parameter.kind == parameter.KEYWORD_ONLY and not is_keyword:
            is_keyword = True
            yield "    *,"
        default = parameter.default
        is_plain = isinstance(default, int | float | str | None)
        shown = "" if default is parameter.empty else f" = {repr(default) if is_plain else '...'}"
        yield f"    {parameter.name}: {parameter.annotation}{shown},"
    yield f") -> {returned}:"
    yield textwrap.indent(f'r"""{function.__doc__}\n"""', "    ")


def experiments_stub() -> str:
    """The text of `genbound/experiments.pyi`."""
    functions = [getattr(experiments, name) for name in experiments.__all__]
    results = [inspect.signature(function).return_annotation for function in functions]
    imports = sorted({f"from {each.__module__} import {each.__name__}" for each in results})
    bodies = [line for function in functions for line in _function(function)]
    return _HEAD + "\n".join([*imports, _DATA.rstrip(), *bodies]) + "\n"
