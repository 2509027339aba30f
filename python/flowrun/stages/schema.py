"""The decorator that makes a class a stage, and what the runtime learns from it."""

import dataclasses
import inspect
from collections.abc import Callable, Iterable, Mapping
from typing import Any, TypeVar

from flowrun.errors import Refusal
from flowrun.stages.parameters import declare
from flowrun.stages.sample import MEANINGS, number_of

Kind = TypeVar("Kind", bound=type)

# By the method that decides: the abilities of abi.h, and the other methods that those need.
KINDS = {
    "read": (["reader"], ["count"]),
    "apply": (["transform"], []),
    "apply_to_pair": (["pair_transform"], []),
    "apply_with_partners": (["transform", "partners"], ["partners"]),
    "apply_to_batch": (["batch_transform"], []),
    "observe": (["observer"], []),
}
AUGMENTERS = ("apply", "apply_to_pair", "apply_with_partners")


def listed(names: str | Iterable[str] | None) -> list[str]:
    return [names] if isinstance(names, str) else list(names or ())


def stage(
    name: str,
    *,
    needs: str | Iterable[str] | None = None,
    reads: str | Iterable[str] | None = None,
    makes: Mapping[str, str] | None = None,
    removes: str | Iterable[str] | None = None,
    keeps_geometry: bool = False,
    serial: bool = False,
    example: str | None = None,
) -> Callable[[Kind], Kind]:
    """Makes a class the stage `name`, which must be in NAME.py. A dataclass's fields are its parameters.

    Args:
        needs: The meanings of the fields that it changes. An augmenter that names none, nor `reads`, needs "image".
        reads: Those of the fields that it only looks at.
        makes: The fields that it adds, with their meanings.
        removes: The fields that it drops.
        keeps_geometry: That it moves no box, point or mask.
        serial: That one process must take all its calls.
        example: Parameters for `--verify`, in TOML.
    """
    if not isinstance(name, str):
        raise Refusal('@flowrun.stage needs the name of the stage\n  write @flowrun.stage("NAME")')
    for meaning in [*listed(needs), *listed(reads), *(makes or {}).values()]:
        number_of(meaning, MEANINGS, "meaning")

    def mark(kind: Kind) -> Kind:
        is_augmenter = any(hasattr(kind, method) for method in AUGMENTERS)
        schema = {
            "needs": listed("image" if is_augmenter and needs is None and reads is None else needs),
            "reads": listed(reads),
            "makes": dict(makes or {}),
            "removes": listed(removes),
            "keeps_geometry": keeps_geometry,
            "serial": serial or hasattr(kind, "save_state"),  # copies of a process would each have their own state
            "example": example,
        }
        kind._flowrun_stage = (name, {key: value for key, value in schema.items() if value})  # type: ignore[attr-defined]
        return kind

    return mark


def find_stage(names: Mapping[str, Any], name: str) -> type:
    """Among the names of its module."""
    classes = [kind for kind in names.values() if isinstance(kind, type) and "_flowrun_stage" in vars(kind)]
    stages = {vars(kind)["_flowrun_stage"][0]: kind for kind in classes}
    if name in stages:
        return stages[name]
    if not stages:
        raise Refusal(f'it has no stage\n  put @flowrun.stage("{name}") before a class')
    other = next(reversed(stages))
    raise Refusal(f'it calls itself "{other}"\n  rename the file to {other}.py, or change the name in its source')


def abilities_of(kind: type) -> list[str]:
    def has(method: str) -> bool:
        return callable(getattr(kind, method, None))

    found = [method for method in KINDS if has(method)]
    if len(found) != 1:
        raise Refusal(
            f"{kind.__name__} has {' and '.join(found) or 'no method that tells its kind'}\n"
            f"  give it one of: {', '.join(KINDS)}"
        )
    abilities, needed = (list(names) for names in KINDS[found[0]])
    if has("save_state") or has("load_state"):
        abilities.append("state")
        needed += ["save_state", "load_state"]
    if found == ["read"]:
        abilities += [ability for method, ability in (("labels", "labelled"), ("length", "measured")) if has(method)]
    for method in needed:
        if not has(method):
            raise Refusal(f"{kind.__name__} lacks the method `{method}`\n  add it, as docs/python-stages.md shows")
    return abilities


def schema_of(kind: type) -> dict[str, Any]:
    if inspect.get_annotations(kind) and "__dataclass_fields__" not in vars(kind):
        raise Refusal(f"a graph cannot set the fields of {kind.__name__}\n  put @dataclass below @flowrun.stage")
    doc = inspect.cleandoc(kind.__doc__ or "")
    is_generated = dataclasses.is_dataclass(kind) and doc.startswith(f"{kind.__name__}(")
    summary = "" if is_generated else " ".join(doc.split("\n\n")[0].split())
    return {"summary": summary, **vars(kind)["_flowrun_stage"][1], "parameters": declare(kind)}
