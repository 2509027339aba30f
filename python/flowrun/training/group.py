"""The replicas of a run, on torch.distributed."""

import contextlib
import datetime
import inspect
import os
import socket
from collections.abc import Iterable
from typing import Any, TypeVar

import torch
from torch import distributed
from torch.nn.parallel import DistributedDataParallel

from flowrun.training.numerics import Mark

T = TypeVar("T")
LOOPBACK = "127.0.0.1"


def own_address() -> str:
    """MASTER_ADDR, unless that is unset or another machine's."""
    with contextlib.suppress(KeyError, OSError), socket.create_server((os.environ["MASTER_ADDR"], 0)) as trial:
        if (address := trial.getsockname()[0]) == LOOPBACK:
            return LOOPBACK
        if address != "0.0.0.0":
            return os.environ["MASTER_ADDR"]
    return socket.gethostname()


def offer_meeting(on_one_host: bool) -> tuple[distributed.TCPStore, dict[str, Any]]:
    """For the first replica: a store on a free port, and where the others find it."""
    host = LOOPBACK if on_one_host else own_address()
    listener = socket.create_server((LOOPBACK if host == LOOPBACK else "", 0))
    port = listener.getsockname()[1]
    options = {"wait_for_workers": False, "master_listen_fd": listener.detach()}
    if torch.__version__ < (2, 11):  # 2.6's server on libuv takes no socket, and 2.16 has no other server
        options["use_libuv"] = False
    store = distributed.TCPStore(LOOPBACK, port, None, True, **options)
    return store, {"host": host, "port": port}


class Group:
    """For a lone replica, it does nothing."""

    def __init__(self, device: torch.device, rank: int, meeting: dict[str, Any] | None) -> None:
        self.count: int = meeting["count"] if meeting else 1
        self.last_bucket: Mark | None = None  # when the backward pass had filled it
        self._device = device
        self._exchange = (meeting and meeting["exchange"]) or {}
        if meeting is None:
            return
        host, port = meeting["place"]["host"], meeting["place"]["port"]
        for library in ("GLOO", "NCCL") if host == LOOPBACK else ():
            os.environ.setdefault(f"{library}_SOCKET_IFNAME", "lo")
        timeout = datetime.timedelta(seconds=self._exchange.get("timeout", 600))
        distributed.init_process_group(
            "gloo" if device.type == "cpu" else "nccl",
            timeout=timeout,
            world_size=self.count,
            rank=rank,
            store=distributed.TCPStore(host, port, timeout=timeout),
            device_id=None if device.type == "cpu" else device,
        )

    def wrap(self, module: torch.nn.Module) -> torch.nn.Module:
        """A backward pass through the result leaves the mean of the replicas' gradients."""
        if self.count == 1:
            return module
        from torch.distributed.algorithms.ddp_comm_hooks import default_hooks

        self.broadcast(module.buffers())
        options = inspect.signature(DistributedDataParallel).parameters
        size = self._exchange.get("bucket_bytes")
        # Looking for unused parameters also keeps the buckets as they are after the first step. The order of a sum
        # depends on them, so otherwise a resumed run would round differently.
        wrapped = DistributedDataParallel(
            module,
            bucket_cap_mb=size and size / 2**20,
            find_unused_parameters=True,
            gradient_as_bucket_view=True,
            **{"forward_sync_buffers" if "forward_sync_buffers" in options else "broadcast_buffers": False},
        )
        send = default_hooks.bf16_compress_hook if self.wire_bytes() == 2 else default_hooks.allreduce_hook

        def note_and_send(state: None, bucket: distributed.GradBucket) -> torch.futures.Future[torch.Tensor]:
            if bucket.is_last():
                self.last_bucket = Mark(self._device)
            return send(state, bucket)

        wrapped.register_comm_hook(None, note_and_send)
        return wrapped

    def wire_bytes(self) -> int:
        return 2 if self._exchange.get("wire") == "bf16" else 4

    def held_back(self, wrapped: torch.nn.Module, holds: bool) -> Any:
        """In this context the gradients only add up within the replica."""
        return wrapped.no_sync() if holds and self.count > 1 else contextlib.nullcontext()

    def sum(self, tensor: torch.Tensor) -> None:
        if self.count > 1:
            distributed.all_reduce(tensor)

    def broadcast(self, tensors: Iterable[torch.Tensor]) -> None:
        for tensor in tensors if self.count > 1 else ():
            dense = tensor.detach().contiguous()
            distributed.broadcast(dense, 0)
            tensor.detach().copy_(dense)

    def gather(self, own: T) -> list[T]:
        """Everyone's, by rank."""
        values = [own] * self.count
        if self.count > 1:
            distributed.all_gather_object(values, own)
        return values
