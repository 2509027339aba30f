"""Where this process stands among those that share the batches."""

import os
import sys
from typing import NamedTuple

from flowrun.errors import Refusal


class Ranks(NamedTuple):
    rank: int
    world_size: int
    on_host: int


def find_ranks(rank: int | None, world_size: int | None) -> Ranks:
    """By the arguments, or else by torch.distributed if the program has started it, or else by torchrun's variables."""
    if (rank is None) != (world_size is None):
        raise Refusal("rank and world_size go together\n  give both, or neither")
    if rank is None or world_size is None:
        distributed = sys.modules.get("torch.distributed")
        if distributed is not None and distributed.is_available() and distributed.is_initialized():
            rank, world_size = int(distributed.get_rank()), int(distributed.get_world_size())
        else:
            rank, world_size = int(os.environ.get("RANK", "0")), int(os.environ.get("WORLD_SIZE", "1"))
    if not 0 <= rank < world_size:
        raise Refusal(f"there is no rank {rank} in a world of {world_size}\n  ranks count from 0")
    return Ranks(rank, world_size, max(1, int(os.environ.get("LOCAL_WORLD_SIZE", "1"))))
