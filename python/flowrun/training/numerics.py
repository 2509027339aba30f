"""The devices that PyTorch can use, and how it computes on them."""

import os
import re
import sys
import time
from dataclasses import dataclass
from typing import Any

import torch

from flowrun.training.settings import Settings

CUDA = 2  # DLPack's code


def list_devices() -> dict[str, Any]:
    kernels = [int(found[1]) for name in torch.cuda.get_arch_list() if (found := re.match(r"sm_(\d+)", name))]
    devices = []
    for number in range(torch.cuda.device_count() if torch.cuda.is_available() else 0):
        own = torch.cuda.get_device_properties(number)
        device = {"name": own.name, "identity": str(own.uuid), "type": CUDA, "capability": own.major + own.minor / 10}
        if 10 * own.major + own.minor < min(kernels, default=0):
            device["unusable"] = (
                f"PyTorch {torch.__version__} needs compute capability {min(kernels) / 10}, and it has "
                f"{device['capability']}\n  install a PyTorch for an older CUDA"
            )
        devices.append(device)
    why_none = (
        f"PyTorch {torch.__version__} finds no GPU\n"
        f"  give {sys.executable} a PyTorch for a CUDA that the driver serves; nvidia-smi names the newest"
    )
    return {"devices": devices, "why_none": why_none}


def take_device(settings: Settings) -> torch.device:
    device = torch.device(settings.device)
    torch.set_num_threads(settings.threads)
    if device.type == "cuda":
        if settings.deterministic:  # cuBLAS reads this when it starts, and is not repeatable without it
            os.environ.setdefault("CUBLAS_WORKSPACE_CONFIG", ":4096:8")
        torch.cuda.set_device(device)
        torch.backends.cudnn.allow_tf32 = settings.tf32
        torch.backends.cuda.matmul.allow_tf32 = settings.tf32_matmul
        torch.backends.cudnn.benchmark = settings.autotune
        torch.use_deterministic_algorithms(settings.deterministic)
        torch.utils.deterministic.fill_uninitialized_memory = False
    return device


def autocast(settings: Settings, device: torch.device) -> Any:
    dtype = torch.float16 if settings.precision == "fp16" else torch.bfloat16
    return torch.autocast(device.type, dtype, enabled=settings.precision != "float32")


class Mark:
    """The moment at which a device gets to what it has been given so far."""

    def __init__(self, device: torch.device) -> None:
        self._time = time.monotonic()
        self._event = None
        if device.type == "cuda":  # a blocking event is waited for without spinning on a core
            self._event = torch.cuda.current_stream(device).record_event(torch.cuda.Event(True, blocking=True))

    def wait(self) -> None:
        if self._event is not None:
            self._event.synchronize()

    def seconds_until(self, later: "Mark") -> float:
        later.wait()
        return later._time - self._time if self._event is None else self._event.elapsed_time(later._event) / 1000


@dataclass
class LossScale:
    """By the rule of plugins/train/loss_scale.hpp. Unlike PyTorch's GradScaler it has a floor, so a fault shows."""

    factor: float
    sound_steps: int = 0

    @classmethod
    def first_for(cls, batch_size: int) -> "LossScale":
        return cls(2.0 ** (16 - (batch_size - 1).bit_length()))

    def shrink(self) -> bool:
        if self.factor <= 2**-16:
            return False
        self.factor, self.sound_steps = self.factor / 2, 0
        return True

    def count_sound_step(self) -> None:
        self.sound_steps += 1
        if self.sound_steps >= 2000:
            self.factor, self.sound_steps = min(2 * self.factor, 2.0**24), 0
