import json
import os
import weakref
from collections.abc import Callable, Iterator, Mapping
from typing import TYPE_CHECKING, Any

from flowrun._feed import Feed
from flowrun.errors import Error, Refusal
from flowrun.overrides import assignment
from flowrun.ranks import find_ranks, neighbours, require_unchanged
from flowrun.tensor import Tensor

if TYPE_CHECKING:
    import torch


def _device_for(device: "torch.device | str | int", convert: object) -> "torch.device":
    try:
        import torch
    except ImportError:
        raise Refusal("`device` needs PyTorch, which is not installed\n  install it, or use `convert`") from None
    from flowrun.devices import resolve_device

    if convert not in (None, torch.from_dlpack):
        raise Refusal("with a `device`, the tensors are PyTorch's already\n  leave out `convert`")
    return resolve_device(device)


def _for_device(tensor: Tensor, floats: Mapping[str, Any] | None) -> Any:
    """`floats` describes what it is to become, if it holds levels."""
    import torch

    from flowrun.devices import Levels

    values = torch.from_dlpack(tensor)
    if floats is None:
        return values
    return Levels(values, floats["mean"], floats["std"], getattr(torch, floats["dtype"]), floats["channels_last"])


class Loader:
    """The batches of one chain of a graph, an epoch for each `for` loop.

    A batch is a dict with a `Tensor` for each field, and the list of the samples' `keys`.

    Args:
        graph: A TOML file, or "builtin:NAME". What follows its batchers is not loaded.
        chain: By default the trainer's, or else "train", or else the first.
        set: Overrides by path, as for `--set`.
        convert: Applied to each Tensor, such as `torch.from_dlpack`.
        device: Gives PyTorch's tensors on that device. For a GPU, each batch is copied during the step before it.
        exact: With a `device`, copy the images as floats. Otherwise they travel as whole levels of 255 where they can.
        threads: By default this process's share of the cores.
        rank, world_size: Which slice of each batch to give. By default those of torch.distributed, or else of
            torchrun, mpirun or srun.
        training: Whether all ranks must get equally many batches. By default, for the default chain alone.
        mixed_labels: That the loss gives `mixed_labels` their `mixed_share`. A chain that mixes samples needs it.
    """

    def __init__(
        self,
        graph: str | os.PathLike[str],
        chain: str | None = None,
        set: Mapping[str, object] | None = None,
        *,
        convert: Callable[[Tensor], Any] | None = None,
        device: "torch.device | str | int | None" = None,
        exact: bool = False,
        threads: int | None = None,
        rank: int | None = None,
        world_size: int | None = None,
        training: bool | None = None,
        mixed_labels: bool = False,
    ) -> None:
        if not isinstance(set, Mapping | None):
            raise Refusal(f'set is {set!r}\n  expected a dict, such as {{"size": 64}}')
        overrides = {**(set or {}), **({} if threads is None else {"run.threads": threads})}
        assignments = [assignment(path, value) for path, value in overrides.items()]
        self._device = None if device is None else _device_for(device, convert)
        ranks = find_ranks(rank, world_size)
        self._found_ranks = ranks if rank is None else None
        on_host, on_same_cores = neighbours()
        self._feed = Feed(
            graph=graph,
            chain=chain or "",
            sets=assignments,
            rank=ranks.rank,
            ranks=ranks.world_size,
            on_host=on_host,
            on_same_cores=on_same_cores,
            training=training,
            levels=self._device is not None and self._device.type != "cpu" and not exact,
        )
        self._convert = convert or (lambda tensor: tensor)
        self._turn = 0
        self._close = weakref.finalize(self, self._feed.close)
        if not mixed_labels and "mixed_labels" in self._feed.call("fields"):
            self.close()
            raise Refusal(
                f"{os.fspath(graph)}: the chain mixes samples, so `labels` alone are wrong for its images\n"
                "  give `mixed_labels` their `mixed_share` of the loss and pass mixed_labels=True, or switch mixup and "
                "cutmix off"
            )

    def _require_same_world(self) -> None:
        if self._found_ranks is not None:
            require_unchanged(self._found_ranks)

    def __iter__(self) -> Iterator[dict[str, Any]]:
        """Begins an epoch, or goes on with the one that `load_state_dict` has restored."""
        self._require_same_world()
        self._feed.call("begin_epoch")
        self._turn += 1
        batches = self._fetch(self._turn, self.epoch)
        if self._device is not None:
            from flowrun.devices import on_device

            batches = on_device(batches, self._device)
        return self._give(self._turn, batches)

    def _require_turn(self, turn: int) -> None:
        if turn != self._turn:
            raise Error("this loop's Loader has moved on to another\n  give each loop a Loader of its own")

    def _fetch(self, turn: int, epoch: int) -> Iterator[dict[str, Any]]:
        """This may be ahead of the loop."""
        levels = self._feed.call("levels")
        while True:
            self._require_turn(turn)
            if not self._feed.call("has_more", epoch=epoch):
                return
            self._require_same_world()
            if (batch := self._peek(levels)) is not None:
                self._feed.call("advance")
                yield batch
                del batch

    def _give(self, turn: int, batches: Iterator[dict[str, Any]]) -> Iterator[dict[str, Any]]:
        for batch in batches:
            self._require_turn(turn)
            self._feed.call("count_as_given")  # last, so that Ctrl-C or a fault on its way leaves it to the state
            yield batch
            del batch  # so that its buffers can be reused while the next is awaited
        self._require_turn(turn)
        self._feed.call("count_as_given")

    def _peek(self, levels: Mapping[str, Any]) -> dict[str, Any] | None:
        if (found := self._feed.peek()) is None:
            return None
        tensors, keys = found
        if self._device is None:
            return {**{name: self._convert(tensor) for name, tensor in tensors.items()}, "keys": keys}
        return {**{name: _for_device(tensor, levels.get(name)) for name, tensor in tensors.items()}, "keys": keys}

    def __len__(self) -> int:
        """This rank's batches in a whole epoch."""
        self._require_same_world()
        return int(self._feed.call("length"))

    @property
    def classes(self) -> list[str]:
        """The names of the labels."""
        return list(self._feed.call("classes") or [])

    @property
    def epoch(self) -> int:
        """From 0. It moves on with an epoch's last batch, or with the loop after one that was left early."""
        return int(self._feed.call("epoch"))

    @property
    def findings(self) -> list[dict[str, Any]]:
        """What this rank has repaired, skipped or noted so far, as `flowrun check --json` lists it."""
        return list(self._feed.call("findings"))

    @property
    def repeated(self) -> int:
        """How many samples this rank has had in place of an empty slice."""
        return int(self._feed.call("repeated"))

    def set_epoch(self, epoch: int) -> None:
        """Chooses the next loop's epoch. A position within it that has just been restored stays."""
        self._feed.call("set_epoch", epoch=epoch)
        self._turn += 1

    def state_dict(self) -> dict[str, Any]:
        """The place after the last batch that was given, in plain values. It serves any rank of any world."""
        return dict(json.loads(self._feed.call("state")))

    def load_state_dict(self, state: Mapping[str, Any], strict: bool = True) -> None:
        """The next loop goes on from there. If `strict`, the state of another graph or other data is refused."""
        # A whole checkpoint, with its tensors, is refused like any other dict that is no state.
        text = json.dumps(dict(state), default=lambda value: None, skipkeys=True)
        self._feed.call("restore", state=text, strict=bool(strict))
        self._turn += 1

    def close(self) -> None:
        """Stops the threads, as dropping the Loader does. Batches stay valid."""
        self._close()

    def __enter__(self) -> "Loader":
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()
