"""Makes a Python function of an experiment's declaration, with its signature and its docstring."""

import inspect
import pprint
import textwrap
from collections.abc import Callable, Iterator, Mapping
from typing import Any

from genbound.operations.catalogue import find_experiment, run
from genbound.operations.operation import Experiment, no_progress

_WIDTH = 88
_PYTHON_TYPES = {
    "boolean": "bool",
    "integer": "int",
    "null": "None",
    "number": "float",
    "object": "Mapping[str, Any]",
    "string": "str",
}


def function_name(experiment: str) -> str:
    """`choose_threshold` for the experiment `choose-threshold`."""
    return experiment.replace("-", "_")


def function_of(experiment: str) -> Callable[..., Any]:
    """The function that runs an experiment in this process."""
    operation = find_experiment(experiment)
    signature = _signature(operation)
    first = next(iter(signature.parameters.values()))

    def function(*arguments: Any, **fields: Any) -> Any:
        # The request checks the keywords, and its errors say more than a TypeError would.
        repeated = {first.name: None} if first.name in fields else {}
        positional = signature.bind_partial(*arguments, **repeated).arguments
        return run(experiment, **(positional | fields))

    function.__name__ = function.__qualname__ = function_name(experiment)
    function.__module__ = "genbound.experiments"
    function.__doc__ = _docstring(operation)
    function.__dict__["__signature__"] = signature
    return function


def _signature(operation: Experiment[Any, Any]) -> inspect.Signature:
    """Every field is a keyword. The first required data comes first, and may be positional."""
    schema = operation.request.model_json_schema()
    required, definitions = schema.get("required", ()), schema.get("$defs", {})
    parameters = [
        inspect.Parameter(
            name,
            inspect.Parameter.KEYWORD_ONLY,
            default=inspect.Parameter.empty if name in required else field.get("default"),
            annotation=" | ".join(dict.fromkeys(_python_types(field, definitions))),
        )
        for name, field in schema["properties"].items()
    ]
    data = (each for each in parameters if each.name in required and each.annotation == "Data")
    if first := next(data, None):
        parameters.remove(first)
        parameters.insert(0, first.replace(kind=inspect.Parameter.POSITIONAL_OR_KEYWORD))
    progress = inspect.Parameter(
        "progress", inspect.Parameter.KEYWORD_ONLY, default=no_progress, annotation="Progress"
    )
    return inspect.Signature([*parameters, progress], return_annotation=operation.result)


def _python_types(schema: Mapping[str, Any], definitions: Mapping[str, Any]) -> Iterator[str]:
    """The Python types that a JSON Schema admits. `Data` is an array, a table or a file's path."""
    if "$ref" in schema:
        definition = definitions[schema["$ref"].rpartition("/")[2]]
        is_reference = "dataset" in definition.get("properties", ())
        yield from ["Data"] if is_reference else _python_types(definition, definitions)
    elif forms := schema.get("anyOf") or schema.get("oneOf"):
        types = [each for form in forms for each in _python_types(form, definitions)]
        yield from ["Data"] if "Data" in types else types
    elif choices := schema.get("enum") or ("const" in schema and [schema["const"]]):
        yield f"Literal[{', '.join(map(repr, choices))}]"
    elif schema.get("type") == "array":
        entries = dict.fromkeys(_python_types(schema.get("items", {}), definitions))
        yield f"Sequence[{' | '.join(entries)}]"
    else:
        yield _PYTHON_TYPES.get(str(schema.get("type")), "Any")


def _docstring(operation: Experiment[Any, Any]) -> str:
    def indented(text: str) -> str:
        return textwrap.fill(text, _WIDTH, initial_indent=" " * 4, subsequent_indent=" " * 8)

    properties = operation.request.model_json_schema()["properties"]
    arguments = [f"{name}: {field.get('description', '')}" for name, field in properties.items()]
    arguments.append("progress: A function that is told the share of the work that is done.")
    call = [f"result = genbound.experiments.{function_name(operation.name)}("]
    for name, value in operation.example.items():
        written = pprint.pformat(value, width=_WIDTH - 16, compact=True, sort_dicts=False)
        call.append(textwrap.indent(f"{name}={written},", " " * 4))
    example = textwrap.indent("\n".join([*call, ")", "print(result.summary)"]), " " * 4)
    sections = [
        f"{operation.title}.",
        textwrap.fill(operation.statement, _WIDTH),
        "\n".join(["Args:", *map(indented, arguments)]),
        f"Example:\n{example}",
    ]
    return "\n\n".join(sections)
