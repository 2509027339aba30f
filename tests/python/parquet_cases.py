"""Parquet files as the Hugging Face hub has them, written by pyarrow."""

import io
import json
import random

import pyarrow as pa
import pyarrow.parquet as pq
from PIL import Image

CLASSES = ["cat", "dog", "newt"]


def picture(number, size=(16, 16), noise=0):
    """Its red level is its number. `noise` bytes follow its end, and make it as large as a photo."""
    file = io.BytesIO()
    Image.new("RGB", size, (number % 256, number // 256, 0)).save(file, "PNG")
    return {"bytes": file.getvalue() + random.Random(number).randbytes(noise), "path": f"{number}.png"}


def write_table(file, columns, features=None, **options):
    table = pa.table(columns)
    if features:
        table = table.replace_schema_metadata({"huggingface": json.dumps({"info": {"features": features}})})
    file.parent.mkdir(parents=True, exist_ok=True)
    pq.write_table(table, file, **{"row_group_size": 10} | options)
    return file


def write_classes(file, numbers, label=lambda number: number % 3, noise=0, **options):
    columns = {"image": [picture(it, noise=noise) for it in numbers], "label": [label(it) for it in numbers]}
    features = {"image": {"_type": "Image"}, "label": {"names": CLASSES, "_type": "ClassLabel"}}
    return write_table(file, columns, features, **options)


def write_data_set(folder, noise=0):
    write_classes(folder / "data/train-00000-of-00002.parquet", range(55), noise=noise)
    write_classes(folder / "data/train-00001-of-00002.parquet", range(55, 120), noise=noise)
    write_classes(folder / "data/validation-00000-of-00001-5bd1c3a9.parquet", range(120, 135), noise=noise)
    (folder / "README.md").write_text("A generated data set.")
    return folder
