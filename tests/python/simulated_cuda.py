"""A simulated CUDA device in main memory. A copy happens only when it is waited for, so a missing wait shows."""

import contextlib
import weakref
from unittest import mock

import torch
from flowrun import devices

POISON = 77


class Event:
    def __init__(self, blocking=False):
        self.stream, self.count = None, 0

    def synchronize(self):
        self.stream.run(self.count)


class Stream:
    def __init__(self, device=None):
        self.work, self.done = [], 0

    def record_event(self, event):
        event.stream, event.count = self, len(self.work)
        return event

    def run(self, count):
        for number in range(self.done, count):
            source, target = self.work[number]
            self.work[number] = None
            if source() is not None:  # pinned memory that has been dropped may hold anything
                target.copy_(source())
        self.done = max(self.done, count)


class SimulatedCuda(contextlib.ExitStack):
    """It has two GPUs, of which the second is current. Tensors tell of `gpu`, `pinned` and `streams` by attributes."""

    def __enter__(self):
        super().__enter__()
        self.current = self.default = Stream()
        self.sent = []  # the type of each tensor that was copied on a side stream
        plain_to = torch.Tensor.to

        def to(tensor, target, non_blocking=False):
            if not isinstance(target, torch.device) or target.type != "cuda":
                return plain_to(tensor, target)
            if getattr(tensor, "gpu", None) == target:
                return tensor
            result = tensor.clone()
            result.gpu, result.streams = target, [self.current]
            if non_blocking and tensor.is_pinned():
                self.current.work.append((weakref.ref(tensor), result.fill_(POISON)))
                self.sent += [tensor.dtype] * (self.current is not self.default)
            return result

        def pin_memory(tensor):
            result = tensor.clone()
            result.pinned = True
            return result

        tensor_methods = {
            "to": to,
            "pin_memory": pin_memory,
            "is_pinned": lambda tensor: hasattr(tensor, "pinned"),
            "record_stream": lambda tensor, stream: tensor.streams.append(stream),
        }
        cuda_functions = {
            "Event": Event,
            "Stream": Stream,
            "current_device": lambda: 1,
            "current_stream": lambda device: self.current,
            "device": contextlib.nullcontext,
            "device_count": lambda: 2,
            "is_available": lambda: True,
            "stream": lambda stream: mock.patch.object(self, "current", stream),
        }
        self.enter_context(mock.patch.multiple(torch.Tensor, **tensor_methods))
        self.enter_context(mock.patch.multiple(torch.cuda, **cuda_functions))
        for kept in devices._side_stream, devices._constants:
            kept.cache_clear()
            self.callback(kept.cache_clear)
        return self
