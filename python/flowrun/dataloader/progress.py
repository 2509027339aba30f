"""The seeds, the epoch and the position in it: all that a state holds."""

import random
import warnings
from collections.abc import Mapping, Sized
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import torch
from torch.utils.data import DistributedSampler, IterableDataset

from flowrun.dataloader.generators import OwnGenerators, draw_seed, key_of
from flowrun.dataloader.order import Position, has_equal_batches, index_sampler
from flowrun.dataloader.sampler_memory import SamplerMemory, nested_samplers, only_epochs
from flowrun.errors import Refusal
from flowrun.ranks import Ranks, present_ranks

FORMAT = "flowrun.DataLoader 1"


@dataclass
class Epoch:
    """One that has begun."""

    number: int
    memory: dict[str, Any]  # the sampler's, from before it
    position: Position = field(default_factory=Position)
    checks_order: bool = False  # that the sampler gives the indices of `position` again
    key: int = 0
    generators: OwnGenerators | None = None  # the sampler's


def dealer(loader: Any) -> Any:
    """The sampler that gives each rank its share, if there is one."""
    for sampler in nested_samplers(index_sampler(loader)).values():
        if all(isinstance(getattr(sampler, name, None), int) for name in ("rank", "num_replicas")):
            return sampler
    return None


def ranks_of(loader: Any) -> Ranks:
    sampler = dealer(loader)
    return present_ranks() if sampler is None else Ranks(sampler.rank, sampler.num_replicas)


def _layout(loader: Any) -> dict[str, Any]:
    """What must not change within an epoch."""
    layout = {"len(dataset)": len(loader.dataset) if isinstance(loader.dataset, Sized) else None}
    if isinstance(loader.dataset, IterableDataset):
        layout |= {"num_workers": max(1, loader.num_workers), "batch_size": loader.batch_size}
    return layout


class Progress:
    def __init__(self, loader: Any) -> None:
        generator = loader.generator if dealer(loader) is None else None
        self._memory = SamplerMemory(index_sampler(loader), generator, loader.dataset)
        # One from each global generator, so that ranks agree or differ in a sampler's draws as they would in PyTorch.
        self._seeds: dict[str, int] = {}
        self._seeds_used: set[str] = set()
        self._next = 0
        self._looks = 0  # loops that were left at their first batch: they have draws of their own, but are no epochs
        self._current: Epoch | None = None
        self._resumes = False

    @property
    def epoch(self) -> int:
        return (self._next if self._current is None else self._current.number) - self._looks

    def draw_seeds(self) -> None:
        if not self._seeds:
            generator = self._memory.generator
            copy = None if generator is None else torch.Generator().set_state(generator.get_state())
            for_numpy = int(np.random.randint(1 << 62))
            self._seeds = {"torch": draw_seed(copy), "numpy": for_numpy, "python": random.getrandbits(63)}

    def begin(self, loader: Any) -> Epoch:
        """The next epoch, or the rest of the one that was restored."""
        epoch = self._current if self._resumes else None
        if epoch is not None and only_epochs(self._memory.save()) == only_epochs(epoch.memory):
            self._memory.restore(epoch.memory)
        else:
            self._note_seeds_used()
            if self._current is not None and self._current.position.batches <= 1 and not self._resumes:
                self._looks += 1
            epoch = Epoch(self._next, self._memory.save())
            self._next += 1
        self._current, self._resumes = epoch, False
        seeds = dict(self._seeds)
        if self._memory.generator is not None:  # one draw before the sampler's, so the order is PyTorch's
            seeds["torch"] = draw_seed(self._memory.generator)
        epoch.generators = OwnGenerators(*(key_of(seeds[name], epoch.number) for name in ("torch", "numpy", "python")))
        # Ranks may seed differently, and cannot ask each other. A dealer's seed is the one thing that they share.
        sampler = dealer(loader)
        seed = seeds["torch"] if sampler is None else (str(getattr(sampler, "seed", 0)), *_layout(loader).values())
        epoch.key = key_of("samples", seed, epoch.number, self._memory.epochs())
        return epoch

    def advance(self, epoch: Epoch, position: Position, is_finished: bool) -> None:
        if self._resumes:
            raise Refusal(
                "a state was loaded in the middle of this loop\n  load it before the loop, or begin a new one"
            )
        epoch.position, self._current = position, epoch
        if is_finished:
            self._note_seeds_used()
            self._current = None

    def _note_seeds_used(self) -> None:
        if self._current is not None and self._current.generators is not None:
            self._seeds_used |= self._current.generators.drawn_from()

    def _origin(self, loader: Any, seeds_used: list[str], memory: Mapping[str, Any]) -> int | None:
        """Equal on ranks that can take each other's state."""
        origin = self._memory.origin(memory)
        names = sorted({*seeds_used, *(["torch"] if dealer(loader) is None else [])})
        return None if origin is None else key_of(origin, [self._seeds[name] for name in names]) >> 1

    def save(self, loader: Any) -> dict[str, Any]:
        self.draw_seeds()
        self._note_seeds_used()
        memory = self._memory.save() if self._current is None else self._current.memory
        seeds_used = sorted(self._seeds_used)
        return {
            "format": FORMAT,
            "epoch": self.epoch,
            "looks": self._looks,
            "position": None if self._current is None else self._current.position._asdict(),
            **ranks_of(loader)._asdict(),
            "layout": _layout(loader),
            "seeds": dict(self._seeds),
            "seeds_used": seeds_used,
            "sampler": dict(memory),
            "origin": self._origin(loader, seeds_used, memory),
        }

    def restore(self, loader: Any, state: Mapping[str, Any], strict: bool) -> None:
        if not isinstance(state, Mapping) or state.get("format") != FORMAT:
            raise Refusal("this is no state of a flowrun.DataLoader\n  pass what its state_dict() returned")
        ranks, saved_by = ranks_of(loader), Ranks(state["rank"], state["world_size"])
        memory, seeds = dict(state["sampler"]), dict(state["seeds"])
        position = None if state["position"] is None else Position(**state["position"])
        obstacle = "" if position is None else _obstacle_within_epoch(loader, state, position)
        if ranks != saved_by:
            self.draw_seeds()
            seeds = self._seeds
            if state["origin"] is None or state["origin"] != self._origin(loader, state["seeds_used"], memory):
                memory = only_epochs(memory)
                obstacle = (
                    f"rank {saved_by.rank} of {saved_by.world_size} saved this state, and rank {ranks.rank} of "
                    f"{ranks.world_size} draws from other seeds, which the state lacks\n"
                    "  save a state for each rank, seed all ranks alike, use a DistributedSampler"
                )
        if obstacle and strict:
            if position is not None:
                raise Refusal(f"{obstacle}, or pass strict=False to begin that epoch again")
            warnings.warn(f"the batches will differ from the first run's: {obstacle}", stacklevel=3)
        self._memory.restore(memory)
        self._seeds, self._seeds_used = seeds, set(state["seeds_used"])
        self._looks = state["looks"]
        self._next, self._current, self._resumes = state["epoch"] + self._looks, None, False
        if position is not None and not obstacle:
            position = position._replace(samples=position.samples * saved_by.world_size // ranks.world_size)
            self._current = Epoch(self._next, memory, position, checks_order=strict and ranks == saved_by)
            self._next, self._resumes = self._next + 1, True


def _obstacle_within_epoch(loader: Any, state: Mapping[str, Any], position: Position) -> str:
    for name, value in _layout(loader).items():
        if (saved := state["layout"].get(name)) != value:
            return (
                f"the state is from the middle of an epoch with {name} {saved}, and now that is {value}\n  set it back"
            )
    before, now = state["world_size"], ranks_of(loader).world_size
    if before == now:
        return ""
    sampler = dealer(loader)
    if not has_equal_batches(loader) or sampler is not loader.batch_sampler.sampler or not _deals_in_turn(sampler):
        reason = "only a DistributedSampler with a batch_size can deal the rest out anew"
    elif position.samples * before % now:
        reason = f"its {position.samples * before} samples so far cannot be divided among them"
    else:
        return ""
    return (
        f"the state is from the middle of an epoch on {before} ranks; now there are {now}, and {reason}\n"
        f"  resume on {before} ranks"
    )


def _deals_in_turn(sampler: Any) -> bool:
    return type(sampler).__iter__ is DistributedSampler.__iter__
