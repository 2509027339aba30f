"""Answers the trainer's calls in their order. A thread takes each as it comes, and sends its batch on to the device."""

import ctypes
import faulthandler
import importlib.util
import mmap
import os
import queue
import signal
import sys
import threading
import time
from typing import TYPE_CHECKING, Any

from flowrun._channel import Channel
from flowrun.errors import Refusal, StorageError
from flowrun.stages.worker import failure_of, flush_files, pass_over_stop_signals

if TYPE_CHECKING:
    from flowrun.training.calls import Calls

# Options of mallopt.
TRIM_THRESHOLD, TOP_PAD, MMAP_MAX = -1, -2, -4


def keep_freed_memory() -> None:
    """Or a step on the CPU has the kernel clear new pages for all its activations."""
    os.environ.setdefault("THP_MEM_ALLOC_ENABLE", "1")
    for option, value in ((MMAP_MAX, 0), (TRIM_THRESHOLD, -1), (TOP_PAD, 64 << 20)):
        ctypes.CDLL(None).mallopt(option, value)


def end() -> None:
    """With all that it has started, such as the compiler's workers."""
    os.killpg(0, signal.SIGKILL)


def read_calls(channel: Channel, calls: "Calls", inbox: "queue.SimpleQueue[Any]") -> None:
    from flowrun.training.arrays import tensors_in

    slots: dict[int | None, mmap.mmap] = {}
    while True:
        try:
            message = channel.receive()
            for descriptor in channel.passed:
                slots[message["slot"]] = mmap.mmap(descriptor, 0)
                os.close(descriptor)
            tensors = tensors_in(slots[message["slot"]], message["arrays"]) if message["arrays"] else {}
            slots.pop(None, None)
            inbox.put((message["method"], message["arguments"], calls.send_ahead(message["method"], tensors)))
        except SystemExit:
            inbox.put(None)
            time.sleep(0.5)  # the main thread may be in a long step, or wait for other replicas
            end()
        except Exception as error:
            inbox.put((message["method"], {}, error))
        tensors = {}


def answer(channel: Channel, calls: "Calls", method: str, arguments: dict[str, Any], tensors: Any) -> None:
    from flowrun.training.arrays import bytes_of, description_of

    try:
        if isinstance(tensors, Exception):
            raise tensors
        result, arrays = calls.answer(method, arguments, tensors)
        described = [description_of(name, tensor) for name, tensor in arrays.items()]
        channel.send({"status": 0, "result": result, "arrays": described}, map(bytes_of, arrays.values()))
    except BaseException as error:
        status, text = failure_of(error, calls.plumbing)
        status = Refusal.status if method in ("build", "examine") and status != StorageError.status else status
        channel.send({"status": status, "result": text, "by_peer": calls.is_caused_by_peer(error)})
        if method in ("open", "train"):
            end()  # no later step may be taken, and the other replicas wait for this one


def run(connection: int, memory: int) -> None:
    faulthandler.enable()
    os.dup2(2, 1)  # standard output is for the command's result
    pass_over_stop_signals()
    keep_freed_memory()
    os.environ.setdefault("TORCH_CPP_LOG_LEVEL", "ERROR")  # DDP would advise against what we need of it
    channel = Channel(connection, memory)
    while importlib.util.find_spec("torch") is None:
        channel.receive()
        lack = f"{sys.executable} has no PyTorch\n  install it, or set FLOWRUN_PYTHON to a Python that has it"
        channel.send({"status": Refusal.status, "result": lack})
    from flowrun.training.calls import Calls

    calls = Calls()
    inbox: queue.SimpleQueue[Any] = queue.SimpleQueue()
    threading.Thread(target=read_calls, args=(channel, calls, inbox), daemon=True).start()
    while (call := inbox.get()) is not None:
        answer(channel, calls, *call)
        del call  # a checkpoint's memory is free with its tensors
    flush_files()
    end()
