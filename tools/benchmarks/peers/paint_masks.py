"""Paints the objects of a COCO file into a grey PNG for each photo: a level for each class, and 255 for crowds.

The arguments are the list of photos that photos.py writes, and the COCO file.
"""

import json
import sys
from pathlib import Path

import numpy as np
from PIL import Image
from pycocotools.coco import COCO
from recipes import Photo
from segmenting import IGNORED, mask_file

if __name__ == "__main__":
    coco = COCO(sys.argv[2])
    numbers = {Path(image["file_name"]).name: number for number, image in coco.imgs.items()}
    levels = {category: level for level, category in enumerate(sorted(coco.cats), 1)}
    for photo in (Photo(**entry) for entry in json.loads(Path(sys.argv[1]).read_text())):
        name = Path(photo.file).resolve().name
        if name not in numbers:
            sys.exit(f"{sys.argv[2]} does not list {name}")
        mask = np.zeros((photo.height, photo.width), np.uint8)
        for each in sorted(coco.imgToAnns[numbers[name]], key=lambda each: -each["area"]):
            mask[coco.annToMask(each) > 0] = IGNORED if each["iscrowd"] else levels[each["category_id"]]
        Path(mask_file(photo)).parent.mkdir(exist_ok=True)
        Image.fromarray(mask).save(mask_file(photo))
