"""Images that are opened, but not yet decoded."""

import io
import os
import sys
from typing import Any

END_OF_IMAGE, START_OF_SCAN = b"\xff\xd9", b"\xff\xda"

# Pillow's `decoderconfig` for the full size. Once it has one, `draft` and `thumbnail` do not decode at a smaller one.
FULL_SCALE = (1, 0)


def open_image(path: str | os.PathLike[str]) -> Any:
    """Gives the Pillow image of `Image.open(path).convert("RGB")`, but decodes a JPEG only when its pixels are needed.

    Under flowrun.DataLoader, a transform that gets it untouched decodes just the part that it keeps.
    """
    from PIL import Image, UnidentifiedImageError

    with open(path, "rb", buffering=0) as file:
        data = file.read()
    try:
        image = Image.open(io.BytesIO(data))
    except UnidentifiedImageError:
        image = Image.open(path)  # so that its message names the file
    if not _is_unread_jpeg(image) or not _has_end(data):
        return image.convert("RGB")
    image.decoderconfig = FULL_SCALE
    return image


def is_undecoded(image: Any) -> bool:
    """Whether a Pillow image is a colour JPEG whose pixels are all still to come from its file."""
    return _is_unread_jpeg(image) and image.decoderconfig in ((), FULL_SCALE)


def contents_of(image: Any) -> bytes:
    """Of an undecoded image. Pillow seeks before it reads, so it can still decode it."""
    image.fp.seek(0)
    data: bytes = image.fp.read()
    return data


def _is_unread_jpeg(image: Any) -> bool:
    jpeg = sys.modules.get("PIL.JpegImagePlugin")
    return (
        jpeg is not None
        and isinstance(image, jpeg.JpegImageFile)
        and type(image).__module__.startswith("PIL.")
        and image.mode == "RGB"
        and bool(image.tile)
        and image.fp is not None
        and image.tell() == 0
    )


def _has_end(data: bytes) -> bool:
    """A file that is cut short must fail where it is opened, since that is where a dataset catches the error."""
    end = data.rfind(END_OF_IMAGE)
    return end >= 0 and data.find(START_OF_SCAN, end) < 0
