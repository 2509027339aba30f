"""Small runs on generated data, in a folder that lasts as long as the tests."""

import functools
import json
import os
import shutil
import subprocess
import tempfile
from pathlib import Path

SCRATCH = tempfile.TemporaryDirectory(prefix="flowrun-viewers-")
FOLDER = Path(SCRATCH.name)
HOSTILE = ["<script>", '</script><img src="/picture" onerror="alert(1)">', "<!--__proto__"]


def flowrun(*words, sets=()):
    command = [os.environ["FLOWRUN"], *map(str, words), "--json", *(f"--set={each}" for each in sets)]
    variables = {**os.environ, "FLOWRUN_CACHE": str(FOLDER / "cache")}
    finished = subprocess.run(command, cwd=FOLDER, env=variables, capture_output=True, text=True, check=False)
    assert finished.returncode == 0, finished.stderr
    return json.loads(finished.stdout)


@functools.cache
def hostile_data():
    """demo:shapes with markup for its classes' names, and one box without area."""
    flowrun("dump", "builtin:ssd_voc", "--out", "batches")
    data = Path(shutil.copytree(next((FOLDER / "cache" / "demo").glob("shapes-*/")), FOLDER / "data"))
    names = {}
    for number, file in enumerate(sorted((data / "Annotations").iterdir())):
        first, *objects = file.read_text().split("<name>")
        for part in objects:
            name, rest = part.split("</name>", 1)
            hostile = names.setdefault(name, HOSTILE[len(names) % len(HOSTILE)])
            first += f"<name>{hostile.replace('<', '&lt;')}</name>{rest}"
        point = "<bndbox><xmin>5</xmin><ymin>5</ymin><xmax>5</xmax><ymax>5</ymax></bndbox>"
        extra = f"<object><name>&lt;script></name>{point}</object>" * (number == 0)
        file.write_text(first.replace("</annotation>", extra + "</annotation>"))
    return data


def detector(out, *flags, sets=()):
    observers = [
        "monitor={stage='monitor', after='all_reduce', every='4 steps'}",
        "board={stage='tensorboard', after='monitor'}",
    ]
    own = [
        f"data={hostile_data()}",
        "size=64",
        "run.steps=24",
        "val.evaluator.every=8 steps",
        *(f"train.{each}" for each in observers),
    ]
    flowrun("builtin:ssd_voc", "--out", out, *flags, sets=[*own, *sets])
    return FOLDER / out


def lines_of(file):
    return [json.loads(line) for line in file.read_text().splitlines()]
