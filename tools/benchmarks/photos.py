"""Gathers JPEGs from a folder of any layout, so that every contender reads exactly the same ones."""

import json
import struct
from dataclasses import dataclass
from itertools import cycle, islice
from pathlib import Path
from xml.etree import ElementTree

# The markers that start a frame, and so give its size.
FRAME_MARKERS = set(range(0xC0, 0xD0)) - {0xC4, 0xC8, 0xCC}


class BadFolder(Exception):
    pass


@dataclass(frozen=True)
class Photos:
    root: Path  # in Pascal VOC layout, with links to the photos
    count: int
    found: int
    has_boxes: bool
    mean_pixels: float
    mean_bytes: float

    @property
    def images(self) -> Path:
        return self.root / "JPEGImages"

    @property
    def index(self) -> Path:
        """What the peers read at their start, as flowrun reads the annotations at its own."""
        return self.root / "index.json"

    def link_by_class(self) -> Path:
        """A folder per class, with the photos whose first object is of it."""
        for entry in json.loads(self.index.read_text()):
            if not entry["labels"]:
                raise BadFolder("every photo needs a Pascal VOC annotation with an object")
            folder = self.root / "classes" / str(entry["labels"][0])
            folder.mkdir(parents=True, exist_ok=True)
            (folder / Path(entry["file"]).name).symlink_to(entry["file"])
        return self.root / "classes"


def jpeg_size(file: Path) -> tuple[int, int]:
    content = file.read_bytes()
    position = 2 if content.startswith(b"\xff\xd8") else len(content)
    while position + 9 <= len(content):
        lead, marker, length, _, height, width = struct.unpack_from(">BBHBHH", content, position)
        if lead != 0xFF or marker == 0xFF:
            position += 1
        elif marker in FRAME_MARKERS:
            return width, height
        else:
            position += 2 + length
    raise BadFolder(f"{file} is not a JPEG\n  move it out of the folder")


def numbered_copy(content: bytes, number: int) -> bytes:
    """flowrun knows a file by its contents, so a copy gets a comment. The application segments must come first."""
    at = 2
    while 0xE0 <= content[at + 1] <= 0xEF:
        at += 2 + int.from_bytes(content[at + 2 : at + 4], "big")
    return content[:at] + struct.pack(">HH8s", 0xFFFE, 10, b"%08d" % number) + content[at:]


def write_class_copies(photos: list[Path], count: int, root: Path) -> None:
    """Each copy goes into a folder with the name of its photo's."""
    for number, photo in enumerate(islice(cycle(photos), count)):
        copy = root / photo.parent.name / f"{number}.jpg"
        copy.parent.mkdir(parents=True, exist_ok=True)
        copy.write_bytes(numbered_copy(photo.read_bytes(), number))


def read_objects(annotation: Path, width: int, height: int) -> list[tuple[str, list[float]]]:
    """Names and boxes, clipped to the image and without those that have no area."""
    objects = []
    try:
        for entry in ElementTree.parse(annotation).iterfind("object"):
            x0, y0, x1, y1 = (float(entry.findtext(f"bndbox/{key}", "")) for key in ("xmin", "ymin", "xmax", "ymax"))
            box = [max(x0 - 1, 0), max(y0 - 1, 0), min(x1, width), min(y1, height)]
            if box[0] < box[2] and box[1] < box[3]:
                objects.append((entry.findtext("name", ""), box))
    except (ElementTree.ParseError, ValueError) as error:
        raise BadFolder(f"{annotation} is not a Pascal VOC annotation: {error}") from error
    return objects


def gather(folder: Path, most: int, root: Path) -> Photos:
    """Links at most `most` photos into `root`, evenly spaced by name. If any is annotated, only those count."""
    if not folder.is_dir():
        raise BadFolder(f"{folder} is not a folder")
    files = sorted(file for file in folder.resolve().rglob("*") if not file.name.startswith("."))
    annotations = {file.stem: file for file in files if file.suffix.lower() == ".xml"}
    jpegs = [file for file in files if file.suffix.lower() in (".jpg", ".jpeg")]
    jpegs = [file for file in jpegs if file.stem in annotations] or jpegs
    if not jpegs:
        raise BadFolder(f"{folder} holds no .jpg or .jpeg file")
    count = min(most, len(jpegs))
    chosen = [jpegs[number * len(jpegs) // count] for number in range(count)]

    (root / "JPEGImages").mkdir()
    (root / "Annotations").mkdir()
    classes: dict[str, int] = {}
    index = []
    pixels = 0
    for number, file in enumerate(chosen):
        width, height = jpeg_size(file)
        pixels += width * height
        link, annotation = root / "JPEGImages" / f"{number}.jpg", root / "Annotations" / f"{number}.xml"
        link.symlink_to(file)
        if file.stem in annotations:
            annotation.symlink_to(annotations[file.stem])
        else:
            annotation.write_text("<annotation/>\n")
        objects = read_objects(annotation.resolve(), width, height)
        labels = [classes.setdefault(name, len(classes)) for name, _ in objects]
        boxes = [box for _, box in objects]
        index.append({"file": str(link), "width": width, "height": height, "boxes": boxes, "labels": labels})

    size = sum(file.stat().st_size for file in chosen)
    photos = Photos(root, count, len(jpegs), bool(classes), pixels / count, size / count)
    photos.index.write_text(json.dumps(index))
    return photos
