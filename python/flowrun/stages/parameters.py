"""A dataclass's fields as a stage's parameters: how each is declared, and how a graph's value becomes its own."""

import dataclasses
import types
import typing
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from flowrun.errors import Refusal
from flowrun.stages.plans import Color, Range

SIMPLE = {bool: "boolean", int: "integer", float: "number", str: "text", Path: "path", Range: "range", Color: "color"}


def param(
    default: Any = dataclasses.MISSING,
    doc: str = "",
    *,
    between: Sequence[float] | None = None,
    at_least: float | None = None,
    at_most: float | None = None,
    above: float | None = None,
    operational: bool = False,
) -> Any:
    """A field with a description and bounds. An `operational` one changes no result, so a run resumes under another."""
    low, high = between or (at_least, at_most)
    keys = {"doc": doc, "min": low, "max": high, "above": above, "operational": operational or None}
    metadata = {"flowrun": {key: value for key, value in keys.items() if value is not None}}
    if isinstance(default, list | dict):
        return dataclasses.field(default_factory=default.copy, metadata=metadata)
    return dataclasses.field(default=default, metadata=metadata)


def fields_of(kind: type) -> list[tuple["dataclasses.Field[Any]", Any]]:
    """Those that a graph sets, each with its type, less any `| None`."""
    if not dataclasses.is_dataclass(kind):
        return []
    hints = typing.get_type_hints(kind)
    result = []
    for field in dataclasses.fields(kind):
        hint = hints[field.name]
        if typing.get_origin(hint) in (typing.Union, types.UnionType):
            choices = [choice for choice in typing.get_args(hint) if choice is not type(None)]
            hint = choices[0] if len(choices) == 1 else hint
        if field.init:
            result.append((field, hint))
    return result


def declare_type(name: str, hint: Any) -> dict[str, Any]:
    origin, arguments = typing.get_origin(hint), typing.get_args(hint)
    if hint in SIMPLE:
        return {"type": SIMPLE[hint]}
    if origin is typing.Literal and {type(choice) for choice in arguments} in ({str}, {int}):
        return {"type": SIMPLE[type(arguments[0])], "choices": arguments}
    if origin is list and arguments[0] in SIMPLE:
        return {"type": "list", "item": SIMPLE[arguments[0]]}
    if origin is dict and arguments[0] is str and arguments[1] in SIMPLE:
        return {"type": "map", "item": SIMPLE[arguments[1]]}
    if isinstance(hint, type) and dataclasses.is_dataclass(hint):
        return {"type": "table", "parameters": declare(hint)}
    raise Refusal(
        f"a graph cannot set `{name}`, whose type is {hint}\n"
        "  use bool, int, float, str, Path, flowrun.Range, flowrun.Color, a Literal, a list or dict of those, or a "
        "dataclass\n  if it is no parameter, give it field(init=False)"
    )


def declare(kind: type, defaults: object = None) -> list[dict[str, Any]]:
    """In the form of docs/plugins.md. A table's `defaults` are an instance, which overrides those of its class."""
    declarations = []
    for field, hint in fields_of(kind):
        declaration = {
            "name": field.name,
            "doc": "",
            **declare_type(field.name, hint),
            **field.metadata.get("flowrun", {}),
        }
        default = field.default if field.default_factory is dataclasses.MISSING else field.default_factory()
        default = getattr(defaults, field.name) if defaults is not None else default
        if declaration["type"] == "table":
            declaration["parameters"] = declare(hint, default if isinstance(default, hint) else None)
        elif default is dataclasses.MISSING:
            declaration["required"] = True
        elif default is not None:
            declaration["default"] = default
        declarations.append(declaration)
    return declarations


def convert(value: Any, hint: Any) -> Any:
    origin, arguments = typing.get_origin(hint), typing.get_args(hint)
    if origin is list:
        return [convert(item, arguments[0]) for item in value]
    if origin is dict:
        return {key: convert(item, arguments[1]) for key, item in value.items()}
    if hint in (Range, Color):
        return hint(*value)
    if isinstance(hint, type) and dataclasses.is_dataclass(hint):
        return build(hint, value)
    return Path(value) if hint is Path else value


def build(kind: type, values: dict[str, Any]) -> Any:
    """From values that the runtime has checked."""
    given = [(field.name, hint) for field, hint in fields_of(kind) if values.get(field.name) is not None]
    return kind(**{name: convert(values[name], hint) for name, hint in given})
