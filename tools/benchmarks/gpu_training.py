"""Times ResNet-50 and SSD300, fed from JPEG files: against a batch that stays on the GPU, and beside PyTorch."""

import importlib.metadata
import importlib.util
import sys
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

from gpu_host import LARGEST_BATCH, Host
from gpu_race import Contender, Race, bench
from gpu_report import Section
from turns import Command

PEER = Path(__file__).resolve().parent / "peers" / "with_trainer.py"
FEEDING_CORES = 4
LEAST_FED_SHARE = 0.95
BATCH_NORM_GROUP = 32
# A step costs the same at any rate, and at this one no model diverges while it is timed.
LEARNING_RATE = 1e-5
CONTEXT_BYTES = 1e9  # of the GPU's memory, for each process


@dataclass(frozen=True)
class Model:
    title: str
    graph: str
    recipe: str  # as the peers call it
    settings: tuple[str, ...]  # {photos} stands for their folder
    batch: int
    rehearsal_batch: int
    bytes_per_image: float  # of the GPU's memory, in float32; an estimate
    has_batch_norm: bool


MODELS = (
    Model(
        "ResNet-50",
        "resnet50",
        "resnet224",
        ("data={photos}/classes", "train.folder_reader.split=all", "val.folder_reader.enabled=false"),
        batch=LARGEST_BATCH,
        rehearsal_batch=2,
        bytes_per_image=90e6,
        has_batch_norm=True,
    ),
    Model(
        "SSD300 on VGG-16",
        "ssd300_voc",
        "ssd300",
        ("voc07={photos}", "train.voc12.enabled=false", "train.voc07.split=all", "val.voc_reader.enabled=false"),
        batch=32,
        rehearsal_batch=1,
        bytes_per_image=300e6,
        has_batch_norm=False,
    ),
)


def fitting_batch(host: Host, model: Model, contenders: int) -> int:
    """A paused contender keeps its memory, so all must fit at once."""
    if host.is_rehearsal:
        return model.rehearsal_batch
    per_image = model.bytes_per_image * (1 if host.precision == "float32" else 0.6)
    batch = model.batch
    while batch > 2 and contenders * (CONTEXT_BYTES + batch * per_image) > host.card.memory:
        batch //= 2
    return batch


def trainer(host: Host, model: Model, batch: int, threads: int, *flags: str, gpus: int = 1) -> Command:
    """`batch` is each GPU's."""
    settings = [setting.format(photos=host.photos.root) for setting in model.settings]
    settings += [
        f"train.batcher.size={batch * gpus}",
        f"train.trainer.precision={host.precision}",
        f"train.trainer.optimizer.learning_rate={LEARNING_RATE:f}",
    ]
    if model.has_batch_norm and batch < BATCH_NORM_GROUP:
        settings.append(f"train.trainer.batch_norm_group={batch}")
    device = host.device if gpus == 1 else ",".join(host.gpus)
    return bench(host, model.graph, device, threads, settings, "--trainer", *flags)


def race(
    host: Host,
    section: Section,
    model: Model,
    batch: int,
    contenders: list[Contender],
    heading: str,
    compare: Callable[[Contender, float], float],
) -> None:
    title = f"{model.title}, batches of {batch}, {host.precision}"
    Race(host, section, title, contenders, heading, compare, 16 * batch, turn_seconds=2, lead_in_seconds=0.4).run()


def run_feeding(host: Host, section: Section) -> None:
    cores, gpus = min(FEEDING_CORES, host.threads), len(host.gpus)
    section.add(f"`flowrun bench --trainer` runs on {host.device}, confined to {cores} cores.", host.photos_text())
    for model in MODELS:
        batch = fitting_batch(host, model, 3 + (gpus > 1))
        contenders = [
            Contender("one batch that stays on the device", trainer(host, model, batch, cores, "--same-batch"), cores),
            Contender("fed from the files", trainer(host, model, batch, cores), cores, LEAST_FED_SHARE),
        ]
        if not host.is_rehearsal:
            command = trainer(host, model, batch, cores, "--set=run.images=jpeg")
            contenders.append(Contender("fed from the files, through nvJPEG", command, cores))
        if gpus > 1:
            command = trainer(host, model, batch, host.threads, gpus=gpus)
            name = f"fed from the files, such a batch on each of {gpus} GPUs, with {host.threads} cores"
            contenders.append(Contender(name, command, host.threads))
        race(host, section, model, batch, contenders, "against the first", lambda _, ratio: ratio)


def is_installed(module: str) -> bool:
    try:
        return importlib.util.find_spec(module) is not None
    except ModuleNotFoundError:
        return False


def version_of(package: str) -> str:
    try:
        return importlib.metadata.version(package)
    except importlib.metadata.PackageNotFoundError:
        return "of an unknown version"


def choose_peers(host: Host, section: Section) -> dict[str, list[str]]:
    """The flags of each. The report is told who is missing."""
    loaders = {"its DataLoader": "dataloader"}
    if is_installed("nvidia.dali"):
        loaders["DALI"] = "dali"
    else:
        section.add(f"DALI is not installed for {sys.executable}, so it is left out.")
    modes: dict[str, list[str]] = {"eager PyTorch": []}
    if host.is_rehearsal:
        section.add("In the rehearsal, torch.compile traces the model and generates no code: its backend is aot_eager.")
        modes["torch.compile"] = ["--backend=aot_eager"]
    elif 0 < host.card.capability < 7:
        section.add("torch.compile needs compute capability 7.0, so it is left out.")
    else:
        modes["torch.compile"] = ["--backend=inductor"]
    return {
        f"{mode}, behind {loader}": [*flags, f"--loader={name}"]
        for loader, name in loaders.items()
        for mode, flags in modes.items()
    }


def run_peers(host: Host, section: Section) -> None:
    if missing := [module for module in ("torch", "torchvision") if not is_installed(module)]:
        section.skipped = True
        section.add(
            f"Skipped: the peers need {' and '.join(missing)}, which {sys.executable} does not have. "
            "Set PYTHON to an interpreter with PyTorch and torchvision."
        )
        return
    section.add(
        f"Each trains on {host.device}, with {host.threads} cores. The peers are PyTorch {version_of('torch')} and "
        f"torchvision {version_of('torchvision')}. They train the same layers with the same augmentation, fused by "
        "hand. Their BatchNorm takes its statistics over the whole batch, and flowrun's over groups of "
        f"{BATCH_NORM_GROUP}.",
        host.photos_text(),
    )
    peers = choose_peers(host, section)
    for model in MODELS:
        batch = fitting_batch(host, model, 1 + len(peers))
        script: Command = [sys.executable, "-B", PEER, host.photos.index, model.recipe, f"--device={host.device}"]
        work = [f"--precision={host.precision}", f"--batch={batch}", f"--workers={host.threads}"]
        contenders = [Contender("flowrun", trainer(host, model, batch, host.threads), host.threads)]
        for name, flags in peers.items():
            command: Command = [*script, *work, f"--learning-rate={LEARNING_RATE}", *flags]
            contenders.append(Contender(name, command, host.threads, target=1))
        race(host, section, model, batch, contenders, "flowrun against it", lambda _, ratio: 1 / ratio)
