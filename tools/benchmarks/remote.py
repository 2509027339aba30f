"""Times the first epoch of the ResNet recipe from S3, beside a local disk, LitData and WebDataset.

The server is SeaweedFS on this machine, behind a proxy that delays each request by 30 ms. Those two get one core, and
the program that is timed gets another. Every turn starts with an empty cache, which may hold a fifth of the data.
"""

import argparse
import json
import os
import shutil
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import turns
from photos import BadFolder, gather, write_class_copies
from s3_server import BUCKET, S3Server, client_variables, s3_server

FLOWRUN = turns.PROGRAMS / "flowrun"
STREAMS = Path(__file__).parent / "peers" / "with_streams.py"
DELAY_MS = 30


@dataclass(frozen=True)
class Bench:
    scratch: Path
    server: S3Server
    proxy: subprocess.Popen[str]
    port: int  # the proxy's

    def fetched(self) -> int:
        assert self.proxy.stdin is not None and self.proxy.stdout is not None
        print(file=self.proxy.stdin, flush=True)
        return int(self.proxy.stdout.readline())

    def turn(self, command: turns.Command, samples: int) -> turns.Report:
        """flowrun is timed from outside, with its start. A peer times itself, after its imports."""
        cache = self.scratch / "cache"
        shutil.rmtree(cache, ignore_errors=True)
        os.sync()
        self.fetched()
        variables = client_variables(self.port) | {"FLOWRUN_CACHE": str(cache)}
        began = time.monotonic()
        done = subprocess.run(turns.pinned(command, 1), env=variables, capture_output=True, text=True, check=False)
        seconds = time.monotonic() - began
        if done.returncode != 0:
            raise turns.TurnFailed(f"{command}\n{done.stderr}")
        report: turns.Report = json.loads(done.stdout[done.stdout.index("{") :])
        if report["samples"] != samples:
            raise turns.TurnFailed(f"{command}\ngave {report['samples']} samples, and not {samples}")
        seconds = seconds if command[0] == FLOWRUN else report["seconds"]
        return report | {"seconds": seconds, "samples_per_second": samples / seconds, "bytes": self.fetched()}


@contextmanager
def open_bench(scratch: Path) -> Iterator[Bench]:
    elsewhere = ["taskset", "--cpu-list", str(turns.available_cores()[1])]
    (scratch / "server").mkdir()
    with s3_server(turns.PROGRAMS.parent / "environment/bin/weed", scratch / "server", elsewhere) as server:
        command = [*elsewhere, str(turns.PROGRAMS / "slow_proxy"), str(server.port), str(DELAY_MS)]
        with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True) as proxy:
            assert proxy.stdout is not None
            yield Bench(scratch, server, proxy, int(proxy.stdout.readline()))


def recipe(stage: str, root: str | Path, *keys: str) -> list[str | Path]:
    reader = ", ".join([f"stage='{stage}', root='{root}', shuffle=true", *keys])
    return ["builtin:bench_resnet224", "--set", f"data={root}", "--set", f"train.voc_reader={{{reader}}}"]


def bytes_in(folder: Path) -> int:
    return sum(file.stat().st_size for file in folder.rglob("*") if file.is_file())


def fastest_form(bench: Bench, library: str, url: str, count: int, cache_bytes: int) -> turns.Command:
    def command(workers: int) -> turns.Command:
        return [os.environ["PYTHON"], STREAMS, library, url, str(workers), bench.scratch / "cache", str(cache_bytes)]

    rates = {workers: bench.turn(command(workers), count)["samples_per_second"] for workers in (0, 1, 2)}
    print(f"{library}, by workers:", *(f"{workers}: {rate:,.0f}/s" for workers, rate in rates.items()), file=sys.stderr)
    return command(max(rates, key=rates.__getitem__))


def epoch(bench: Bench, options: argparse.Namespace) -> None:
    (bench.scratch / "photos").mkdir()
    originals = sorted(gather(options.folder, 128, bench.scratch / "photos").link_by_class().glob("*/*.jpg"))
    files, pack, count = bench.scratch / "files", bench.scratch / "pack", options.copies
    write_class_copies(originals, count, files)
    subprocess.run([FLOWRUN, "pack", *recipe("folder_reader", files), "--out", pack], check=True, stdout=sys.stderr)
    cache_bytes = bytes_in(files) // 5
    flags = ["--json", "--threads", "1", "--set", f"run.storage_cache={cache_bytes}"]
    remote_files, remote_pack = (bench.server.upload(folder, f"{BUCKET}/{folder.name}") for folder in (files, pack))
    window = "shuffle_window='256 MiB'"
    commands: dict[str, turns.Command] = {
        "a pack on disk": [FLOWRUN, *recipe("pack_reader", pack), *flags],
        "a pack, with a window": [FLOWRUN, *recipe("pack_reader", remote_pack, window), *flags],
        "a pack, without": [FLOWRUN, *recipe("pack_reader", remote_pack), *flags],
        "files on disk": [FLOWRUN, *recipe("folder_reader", files), *flags],
        "single files": [FLOWRUN, *recipe("folder_reader", remote_files), *flags],
    }
    sizes = dict.fromkeys(commands, bytes_in(pack)) | {"single files": bytes_in(files)}
    if not options.no_peers:
        theirs = bench.scratch / "theirs"
        subprocess.run([os.environ["PYTHON"], STREAMS, "write", files, theirs], check=True, env=client_variables(0))
        url = bench.server.upload(theirs, f"{BUCKET}/theirs")
        last = len(list((theirs / "webdataset").iterdir())) - 1
        shards = f"http://127.0.0.1:{bench.port}/{BUCKET}/theirs/webdataset/{{000..{last:03}}}.tar"
        for library, place in (("litdata", f"{url}/litdata"), ("webdataset", shards)):
            commands[library] = fastest_form(bench, library, place, count, cache_bytes)
            sizes[library] = bytes_in(theirs / library)

    results = turns.in_turns({name: partial(bench.turn, it, count) for name, it in commands.items()}, options.rounds)
    print(f"{count:,} copies of {len(originals)} photos, {bytes_in(files) / 1e6:,.0f} MB; medians of {options.rounds}")
    print(f"{'':24}{'images/s':>10}{'of local':>10}{'fetched':>10}{'window is':>11}")
    for name, reports in results.items():
        local = results["files on disk" if "files" in name else "a pack on disk"]
        print(
            f"{name:24}{turns.figure(reports).median:10,.0f}{turns.ratio(reports, local).median:10.0%}"
            f"{turns.figure(reports, 'bytes').median / sizes[name]:9.2f}x"
            f"{turns.ratio(results['a pack, with a window'], reports).median:10.2f}x"
        )


def objects(bench: Bench, options: argparse.Namespace) -> None:
    """Generated objects of a few bytes: pictures of one pixel, in ten classes."""
    folder = bench.scratch / "objects"
    for number in range(110_000):
        file = folder / ("10000" if number < 10_000 else "100000") / str(number % 10) / f"{number}.ppm"
        file.parent.mkdir(parents=True, exist_ok=True)
        file.write_bytes(b"P6 1 1 255 " + number.to_bytes(3, "big"))
    url = bench.server.upload(folder, f"{BUCKET}/objects")

    def steps(count: int, batches: int) -> turns.Report:
        flags = ["--set=train.resize.size=8", f"--set=run.steps={batches}", "--json", "--threads=1"]
        return bench.turn([FLOWRUN, *recipe("folder_reader", f"{url}/{count}"), *flags], 32 * batches)

    starts = turns.in_turns({count: partial(steps, count, 1) for count in (10_000, 100_000)}, options.rounds)
    for count, reports in starts.items():
        print(f"the first batch of {count:,} objects: {turns.figure(reports, 'seconds').median:.2f} s")
    print(f"that grows {turns.ratio(starts[100_000], starts[10_000], 'seconds').median:.1f} times")
    for samples in (10_000, 100_000):
        peak = steps(100_000, samples // 32)["peak_memory_bytes"]
        print(f"the peak of memory after {samples:,} of 100,000: {peak / 1e6:.0f} MB")


def main() -> None:
    parts = {"epoch": epoch, "objects": objects}
    parser = argparse.ArgumentParser(prog="tools/bench remote", description=__doc__)
    parser.add_argument("folder", type=Path, help="JPEGs with Pascal VOC annotations")
    parser.add_argument("--only", choices=parts)
    parser.add_argument("--copies", type=int, default=20_000, help="the samples of an epoch")
    parser.add_argument("--rounds", type=int, default=turns.LEAST_ROUNDS)
    parser.add_argument("--no-peers", action="store_true")
    options = parser.parse_args()
    if len(turns.available_cores()) < 2:
        sys.exit("it needs two cores")
    try:
        with tempfile.TemporaryDirectory(prefix="flowrun-") as scratch, open_bench(Path(scratch)) as bench:
            for name in [options.only] if options.only else parts:
                parts[name](bench, options)
    except (BadFolder, turns.TurnFailed) as error:
        sys.exit(str(error))


if __name__ == "__main__":
    main()
