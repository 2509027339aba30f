"""What the parts of the check share: the programs, the GPU, the cores and the generated pictures."""

import shutil
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path

import turns
from data_path import processor
from gpu_processes import Failure, Supervisor
from gpu_report import Section, table
from photos import Photos, gather

LARGEST_BATCH = 256


class NoGpu(Exception):
    """The message is flowrun's own, with the cause and the remedy."""


@dataclass(frozen=True)
class Card:
    """The defaults are safe for any GPU."""

    name: str = "unknown"
    driver: str = "unknown"
    capability: float = 0
    memory: float = 8e9  # bytes

    def best_precision(self) -> str:
        return "bf16" if self.capability >= 8 else "fp16" if self.capability >= 7 else "float32"


def threads_by_core() -> list[list[int]]:
    """The hardware threads that we may use."""
    cores: dict[str, list[int]] = {}
    for number in turns.available_cores():
        siblings = Path(f"/sys/devices/system/cpu/cpu{number}/topology/thread_siblings_list")
        cores.setdefault(siblings.read_text() if siblings.exists() else str(number), []).append(number)
    return list(cores.values())


@dataclass
class Host:
    supervisor: Supervisor
    programs: Path
    scratch: Path
    threads: int
    is_rehearsal: bool
    chosen_precision: str | None
    requires_sanitizer: bool
    gpus: list[str] = field(default_factory=lambda: ["cuda:0"])
    card: Card = field(default_factory=Card)

    @property
    def flowrun(self) -> Path:
        return self.programs / "flowrun"

    @property
    def device(self) -> str:
        return "cpu" if self.is_rehearsal else self.gpus[0]

    @property
    def precision(self) -> str:
        return self.chosen_precision or self.card.best_precision()

    def cores(self, count: int) -> list[int]:
        """Always the same ones. Two share a physical core only once every such core is taken."""
        ranked = sorted((rank, number) for core in threads_by_core() for rank, number in enumerate(core))
        return [number for _, number in ranked[:count]]

    @cached_property
    def photos(self) -> Photos:
        """Copies of `demo:shapes`. Every batch size divides their number, so no epoch ends in a short batch."""
        originals = sorted(self.scratch.glob("cache/demo/shapes-*/JPEGImages/*.jpg"))
        if not originals:
            raise Failure("flowrun has not generated demo:shapes; the report's first section may say why")
        count = 32 if self.is_rehearsal else LARGEST_BATCH * len(self.gpus) * max(1, 8 // len(self.gpus))
        copies, root = self.scratch / "copies", self.scratch / "photos"
        copies.mkdir()
        root.mkdir()
        for number in range(count):
            original = originals[number % len(originals)]
            shutil.copyfile(original, copies / f"{number}.jpg")
            shutil.copyfile(original.parents[1] / "Annotations" / f"{original.stem}.xml", copies / f"{number}.xml")
        photos = gather(copies, count, root)
        photos.link_by_class()
        return photos

    def photos_text(self) -> str:
        return (
            f"The data is generated: {self.photos.count:,} JPEG files of shapes, of on average "
            f"{self.photos.mean_pixels / 1e6:.2f} megapixels and {self.photos.mean_bytes / 1e3:.0f} kB. "
            "Larger photos cost more to decode."
        )


def find_card(supervisor: Supervisor, name: str) -> Card:
    """By its name, since nvidia-smi numbers the GPUs in another way than CUDA does. Without a name, the first."""
    query = ["nvidia-smi", "--query-gpu=name,driver_version,compute_cap,memory.total", "--format=csv,noheader,nounits"]
    try:
        rows = [line.split(", ") for line in supervisor.run(query).out.read_text().splitlines()]
        # A slice of a GPU has a longer name than the whole.
        row = max((row for row in rows if not name or name.startswith(row[0])), key=lambda row: row[0] == name)
        is_whole = name in ("", row[0]) and row[3].isdigit()
        return Card(name or row[0], row[1], float(row[2]), int(row[3]) * 2**20 if is_whole else Card.memory)
    except (Failure, IndexError, ValueError):
        return Card(name or Card.name)


def survey(host: Host, section: Section) -> None:
    """Asks flowrun for the GPUs that it can use, which also makes it generate the pictures."""
    probe = ["bench", "builtin:bench_ssd300", "--set=run.images=floats", "--seconds=0.01", "--json"]
    devices: list[turns.Report] = []
    try:
        command: turns.Command = [host.flowrun, *probe, f"--devices={'cpu' if host.is_rehearsal else 'cuda'}"]
        program = host.supervisor.run(command, statuses=(0,) if host.is_rehearsal else (0, 2))
        if program.process.returncode == 2:
            raise NoGpu(program.err.read_text(errors="replace").strip())
        devices = program.report()["devices"]
    except Failure as failure:
        section.fail("Making a first batch", failure)
    host.gpus = [device["id"] for device in devices] or host.gpus
    if host.is_rehearsal:
        rows = [("GPU", "none; the CPU stands in")]
    else:
        host.card = card = find_card(host.supervisor, devices[0]["name"] if devices else "")
        size = f"compute capability {card.capability}, {card.memory / 2**30:.0f} GiB"
        rows = [("GPU", f"{host.device}, {card.name}, {size if card.capability else 'unknown to nvidia-smi'}")]
        rows += [("further GPU", f"{device['id']}, {device['name']}") for device in devices[1:]]
        rows.append(("driver", card.driver))
    cores = f"{len(turns.available_cores())} hardware threads on {len(threads_by_core())} physical cores"
    rows += [("CPU", processor()), ("cores", f"{cores}; speed is timed on up to {host.threads}")]
    section.add(table(("", ""), [*rows, ("precision", host.precision)]))
