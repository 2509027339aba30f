"""A stage's handle on a sample, a batch, a report or a snapshot. Its methods are those of flowrun/sample.hpp."""

import os
from collections.abc import Callable, Iterable, Sequence
from typing import Any, NamedTuple

import numpy

from flowrun.errors import Error
from flowrun.stages.draws import Random
from flowrun.stages.host import Host
from flowrun.stages.plans import Affine, ColorOp, LevelTable, Size

# In the order of abi.h.
MEANINGS = (
    "data",
    "encoded",
    "image",
    "boxes",
    "labels",
    "attribute",
    "points",
    "mask",
    "tokens",
    "text",
    "keypoints",
    "class_map",
    "raster",
)
PLACED = ("boxes", "points", "mask", "keypoints", "class_map")
FILTERS = ("bilinear", "bicubic", "nearest")
PLAN_EDITS = ("warp", "warp_only", "recolor", "map_levels", "cover", "normalize", "paste")
TYPE_CODES = {"i": 0, "u": 1, "f": 2, "b": 6}

# Numbers of any width become these. The others are checked by the runtime.
TYPES = {
    "boxes": "float32",
    "points": "float32",
    "labels": "int64",
    "tokens": "int64",
    "keypoints": "float32",
    "class_map": "int16",
}
ROW_LENGTHS = {"boxes": 4, "points": 2}


class Field(NamedTuple):
    name: str
    meaning: str
    dtype: str
    shape: tuple[int, ...]


def number_of(choice: str, choices: Sequence[str], what: str) -> int:
    if choice not in choices:
        raise Error(f"there is no {what} {choice!r}\n  choose one of: {', '.join(choices)}")
    return choices.index(choice)


def array_of(values: Any, name: str, meaning: str) -> Any:
    """Dense, and a copy."""
    if isinstance(values, str | bytes | bytearray):
        values = numpy.frombuffer(values.encode() if isinstance(values, str) else values, numpy.uint8)
    array = numpy.asarray(values)
    if array.size == 0 and meaning in ROW_LENGTHS:
        array = array.reshape(0, ROW_LENGTHS[meaning])
    dtype = numpy.dtype(TYPES.get(meaning, array.dtype)).newbyteorder("=")
    if dtype.kind not in TYPE_CODES or (array.size > 0 and not numpy.can_cast(array.dtype, dtype, "same_kind")):
        raise Error(f'the field "{name}" of meaning "{meaning}" cannot hold {array.dtype}\n  convert it with `astype`')
    if meaning == "boxes" and not numpy.isfinite(array).all():
        raise Error(f'the field "{name}" would hold a box that is not finite\n  leave it out with `keep_boxes`')
    return array.astype(dtype, order="C")


def levels_of(color: float | Sequence[float]) -> Any:
    return numpy.broadcast_to(color, 3).astype(float)


class Sample:
    """It is valid during the call that gets it."""

    def __init__(self, host: Host, number: int, is_writable: bool = True, is_batch: bool = False) -> None:
        self._is_batch = is_batch
        self._host = host
        self._number = number
        self._is_writable = is_writable

    def _ask(self, request: str, /, **arguments: object) -> Any:
        return self._host.request(request, sample=self._number, **arguments)

    def _change(self, request: str, /, **arguments: object) -> Any:
        if not self._is_writable:
            raise Error("`observe` must not change what it gets\n  set attributes in `review`")
        if self._is_batch and request in PLAN_EDITS:
            raise Error("a batch's images are finished, and have no plan\n  change them through `edit` or `add`")
        return self._ask(request, **arguments)

    def key(self) -> str:
        return str(self._ask("key"))

    def file(self) -> str:
        return str(self._ask("file"))

    def identify(self, key: str, file: str | os.PathLike[str] = "") -> None:
        """For readers: the key is unique in the data set, and the file is what messages name."""
        self._change("identify", key=str(key), file=file)

    def attributes(self) -> dict[str, Any]:
        return dict(self._ask("attributes"))

    def set_attribute(self, name: str, value: object) -> None:
        self._change("set_attribute", name=name, value=value)

    def fields(self) -> list[Field]:
        """Descriptions without data, so nothing is rendered."""
        return [Field(**{**field, "shape": tuple(field["shape"])}) for field in self._ask("fields")]

    def find(self, name: str) -> Field | None:
        return next((field for field in self.fields() if field.name == name), None)

    def _array(self, field: dict[str, Any]) -> Any:
        if field["dtype"] == "bfloat16":
            raise Error(f'"{field["name"]}" is bfloat16, which NumPy lacks\n  give the batcher another `dtype`')
        return self._host.channel.read(field["shape"], field["dtype"])

    def read(self, name: str) -> Any:
        """A NumPy array that cannot be written to. An image is rendered for it, as uint8 [H, W, 3]."""
        edited = self._host.edited.get((self._number, name))
        array = self._array(self._ask("read", name=name)) if edited is None else edited.copy()
        array.flags.writeable = False
        return array

    def edit(self, name: str) -> Any:
        """As `read`, and what you write to the array becomes the field's, until the field is next moved or replaced."""
        self._host.written.add((self._number, name))
        if (self._number, name) not in self._host.edited:
            self._host.edited[self._number, name] = self._array(self._change("edit", name=name))
        return self._host.edited[self._number, name]

    def add(self, name: str, meaning: str, values: Any) -> Any:
        """Copies an array, numbers, bytes or text into a new or replaced field, and returns that as `edit` does."""
        number = number_of(meaning, MEANINGS, "meaning")
        array = array_of(values, name, meaning)
        if meaning == "image":
            self._note_new_size(name, array.shape)
        code = TYPE_CODES[array.dtype.kind]
        self._change("add", name=name, meaning=number, code=code, bits=8 * array.itemsize, shape=array.shape)
        if (replaced := self._host.edited.get((self._number, name))) is not None:
            replaced.flags.writeable = False
        self._host.edited[self._number, name] = array
        self._host.written.add((self._number, name))
        return array

    def _note_new_size(self, name: str, shape: tuple[int, ...]) -> None:
        fields = self.fields()
        sides = {"image": slice(None), "raster": slice(1, None)}
        old = [field for field in fields if field.name == name and field.meaning in sides]
        if any(field.shape[sides[field.meaning]] != shape[sides[field.meaning]] for field in old):
            placed = (field for field in fields if field.meaning in PLACED and all(field.shape))
            self._host.unmoved.update((self._number, field.name) for field in placed)

    def remove(self, name: str) -> None:
        self._host.written.add((self._number, name))
        self._change("remove", name=name)

    def rename(self, name: str, new_name: str) -> None:
        self._change("rename", name=name, new_name=new_name)

    def size(self) -> Size:
        return Size(*self._ask("size"))

    def width(self) -> int:
        return self.size().width

    def height(self) -> int:
        return self.size().height

    def boxes(self) -> Any:
        """float32 [N, 4], as x0, y0, x1, y1. Empty if the sample has no field of boxes."""
        name = next((field.name for field in self.fields() if field.meaning == "boxes"), None)
        return numpy.empty((0, 4), numpy.float32) if name is None else self.read(name)

    def set_boxes(self, boxes: Any, name: str = "boxes") -> None:
        """The labels and attributes must end up with as many rows."""
        self.add(name, "boxes", boxes)

    def keep_boxes(self, keep: Callable[[Any], object] | Iterable[bool]) -> None:
        """Takes a flag for each box, or a function that gives one. The labels and attributes follow."""
        flags = numpy.array([bool(keep(box)) for box in self.boxes()] if callable(keep) else list(keep))
        if flags.size > 0 and flags.dtype != bool:
            raise Error(f"keep_boxes got {flags.dtype}\n  give it True or False for each box")
        self._change("keep_boxes", flags=flags)

    def copy(self) -> "Sample":
        """It shares the data and the plans, so it costs no pixel. Changing one of the two leaves the other alone."""
        return Sample(self._host, self._ask("copy"))

    def batch_random(self) -> Random:
        """Draws that are the same for all samples of a batch."""
        return Random(self._ask("batch_key"))

    def default_fill(self) -> list[float]:
        """The normalising mean, even if `normalize` comes later."""
        return list(self._ask("default_fill"))

    # The rest edits the plan, and touches no pixel.

    def warp(
        self,
        map: Any,
        size: Sequence[int] | None = None,
        fill: float | Sequence[float] | None = None,
        filter: str = "bilinear",
    ) -> None:
        """`map` is an Affine, or its two rows, from old places to new. Boxes, points and masks move with the image.

        `size` is the new width and height. What the old image does not cover gets `fill`.
        """
        self._change(
            "warp",
            map=numpy.reshape(map, 6),
            size=None if size is None else Size(*size),
            fill=None if fill is None else levels_of(fill),
            filter=number_of(filter, FILTERS, "filter"),
        )

    def warp_only(self, name: str, map: Any, size: Sequence[int]) -> None:
        """Moves one field, and leaves the others where they are."""
        self._host.written.add((self._number, name))
        self._change("warp_only", name=name, map=numpy.reshape(map, 6), size=Size(*size))

    def crop(self, x: int, y: int, size: Sequence[int]) -> None:
        self.warp(Affine.shift(-x, -y), size)

    def recolor(self, change: ColorOp | LevelTable) -> None:
        if isinstance(change, LevelTable):
            self._change("map_levels", levels=numpy.frombuffer(change.levels, numpy.uint8).reshape(3 * 256))
        else:
            self._change("recolor", kind=change.kind, values=change.values)

    def cover(self, x: int, y: int, size: Sequence[int], color: float | Sequence[float]) -> None:
        self._change("cover", x=x, y=y, size=Size(*size), color=levels_of(color))

    def normalize(self, mean: float | Sequence[float], deviation: float | Sequence[float]) -> None:
        """In levels of 255."""
        self._change("normalize", mean=levels_of(mean), deviation=levels_of(deviation))

    def paste(self, other: "Sample", x: int, y: int, opacity: float = 1) -> None:
        """Lays the other's images and masks over this one's, and appends its boxes and points with their labels."""
        self._paste(None, other, (x, y), opacity)

    def paste_only(self, name: str, other: "Sample", x: int, y: int, opacity: float = 1) -> None:
        """The same for one image alone."""
        self._paste(name, other, (x, y), opacity)

    def _paste(self, only: str | None, other: "Sample", corner: tuple[int, int], opacity: float) -> None:
        if other._host is not self._host:
            raise Error("the pasted sample is of an earlier call\n  ask for it in `partners` instead")
        self._change("paste", only=only, other=other._number, corner=corner, opacity=opacity)
