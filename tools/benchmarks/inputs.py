"""Times `flowrun check` on ten times the data, and on files that are over each limit, with 1 GiB of memory.

FOLDER is searched for JPEG photos. The annotations and the files over the limits are generated.
"""

import argparse
import json
import os
import shutil
import struct
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from functools import partial
from pathlib import Path

import turns
from data_path import processor
from scale import PROGRAM

CORES = 2
BOX = "<object><name>a</name><bndbox><xmin>1</xmin><ymin>1</ymin><xmax>90</xmax><ymax>90</ymax></bndbox></object>"


def timed(graph: Path, status: int, words: str) -> turns.Report:
    command = turns.pinned(["prlimit", f"--data={1 << 30}", PROGRAM, "check", graph], CORES)
    variables = {**os.environ, "FLOWRUN_CACHE": str(graph.parent / "cache")}
    shutil.rmtree(graph.parent / "cache", ignore_errors=True)
    began = time.perf_counter()
    finished = subprocess.run(command, capture_output=True, text=True, env=variables, check=False)
    if finished.returncode != status or words not in finished.stdout:
        raise turns.TurnFailed(f"{graph} ended with status {finished.returncode}:\n{finished.stdout}{finished.stderr}")
    return {"seconds": time.perf_counter() - began}


def data_set(root: Path, photos: list[Path], count: int) -> Path:
    """In all three forms."""
    for name in ("images", "annotations", "labels"):
        (root / name).mkdir(parents=True)
    for number in range(count):
        (root / "images" / f"{number}.jpg").symlink_to(photos[number % len(photos)])
        (root / "annotations" / f"{number}.xml").write_text(f"<annotation>{BOX}</annotation>")
        (root / "labels" / f"{number}.txt").write_text("0 0.5 0.5 0.5 0.5\n")
    coco = {
        "images": [{"id": number, "file_name": f"{number}.jpg"} for number in range(count)],
        "annotations": [{"image_id": number, "category_id": 1, "bbox": [0, 0, 90, 90]} for number in range(count)],
        "categories": [{"id": 1, "name": "a"}],
    }
    (root / "all.json").write_text(json.dumps(coco))
    return root


def graph_for(root: Path, reader: str, with_model: bool = True) -> Path:
    graph = root / f"{reader}.toml"
    text = "extends = 'builtin:ssd_voc'\nvars.data = '.'\n[set]\n"
    for chain in ("train", "val"):
        text += f"{chain}.voc_reader = {{stage='{reader}_reader', root='${{data}}', split='{chain}', holdout=0.2}}\n"
    alone = f"train = [{{stage='{reader}_reader', root='.'}}, {{stage='decoder'}}, {{stage='resize', size=256}}, "
    graph.write_text(text if with_model else alone + "{stage='batcher', size=16}]")
    return graph


def over_limits(scratch: Path, photos: list[Path]) -> Iterator[tuple[str, Path, str]]:
    """A title, a graph, and what `check` must say."""
    roots = (data_set(scratch / f"limit{number}", photos, 20) for number in range(100))
    image = (root := next(roots)) / "images" / "0.jpg"
    image.unlink()
    image.write_bytes(b"\x89PNG\r\n\x1a\n" + struct.pack(">I4sII", 13, b"IHDR", 60_000, 60_000))
    yield "an image of 3,600 megapixels", graph_for(root, "voc"), "max_megapixels"
    os.truncate((root := next(roots)) / "annotations" / "0.xml", 2 << 30)
    yield "an XML file of 2 GiB", graph_for(root, "voc"), "FLOWRUN_MAX_FILE_MIB"
    os.truncate((root := next(roots)) / "all.json", 5 << 30)
    yield "a COCO file of 5 GiB", graph_for(root, "coco"), "max_file_size"
    os.truncate(graph := graph_for(next(roots), "voc"), 2 << 30)
    yield "a graph file of 2 GiB", graph, "FLOWRUN_MAX_FILE_MIB"
    deep = 1_000_000
    ((root := next(roots)) / "annotations" / "0.xml").write_text("<a>" * deep + "</a>" * deep)
    yield "XML nested a million deep", graph_for(root, "voc"), "FLOWRUN_MAX_NESTING"
    ((root := next(roots)) / "all.json").write_text('{"images": [], "info": ' + "[" * deep)
    yield "JSON likewise", graph_for(root, "coco"), "FLOWRUN_MAX_NESTING"
    (graph := graph_for(next(roots), "voc")).write_text("a." * deep + "a = 1")
    yield "TOML likewise", graph, "FLOWRUN_MAX_NESTING"
    ((root := next(roots)) / "a.rec").write_bytes(struct.pack("<4I", 0xCED7230A, (1 << 29) - 1, 0, 0))
    yield "a record that claims 512 MiB", graph_for(root, "pack"), "cut short"
    header = json.dumps({"a": {"dtype": "F32", "shape": [1 << 40], "data_offsets": [0, 4 << 40]}}).encode()
    ((root := next(roots)) / "a.safetensors").write_bytes(struct.pack("<Q", len(header)) + header)
    (graph := graph_for(root, "voc")).write_text(graph.read_text() + "train.trainer.weights = 'a.safetensors'")
    yield "a tensor that claims 4 TiB", graph, "a.safetensors"


def main() -> None:
    parser = argparse.ArgumentParser(prog="tools/bench inputs", description=__doc__)
    parser.add_argument("folder", type=Path, metavar="FOLDER")
    photos = sorted(parser.parse_args().folder.resolve().rglob("*.jpg"))
    if not photos:
        parser.error("FOLDER holds no .jpg file")
    print(f"{CORES} cores of {processor()}; medians of {turns.LEAST_ROUNDS} rounds")
    with tempfile.TemporaryDirectory(prefix="flowrun-bench-") as name:
        scratch = Path(name)
        refusals = {title: partial(timed, graph, 2, words) for title, graph, words in over_limits(scratch, photos)}
        for title, reports in turns.in_turns(refusals, turns.LEAST_ROUNDS).items():
            print(f"{title}: refused in {turns.figure(reports, 'seconds').median:.2f} s")
        roots = {count: data_set(scratch / str(count), photos, count) for count in (1000, 10_000)}
        for reader in ("voc", "coco", "yolo"):
            checks = {
                count: partial(timed, graph_for(root, reader, with_model=False), 0, f"{count:,} samples")
                for count, root in roots.items()
            }
            few, many = turns.in_turns(checks, turns.LEAST_ROUNDS).values()
            factor, seconds = turns.ratio(many, few, "seconds").median, turns.figure(many, "seconds").median
            print(f"{reader}: 10,000 photos in {seconds:.1f} s, {factor:.1f} times as long as 1,000", flush=True)


if __name__ == "__main__":
    try:
        main()
    except turns.TurnFailed as error:
        sys.exit(f"tools/bench inputs: {error}")
