"""A PyTorch loop over flowrun.Loader, which prints the rate of all its ranks: with_loader.py GRAPH FOLDER SECONDS"""

import itertools
import json
import os
import sys
import time

import flowrun
import torch
import torch.distributed as distributed

WARM_UP_BATCHES = 4  # as in `flowrun bench`


def main(graph: str, folder: str, seconds: str) -> None:
    is_launched = "RANK" in os.environ
    if is_launched:
        distributed.init_process_group("gloo")
    loader = flowrun.Loader(graph, set={"data": folder}, convert=torch.from_dlpack)
    batches = itertools.chain.from_iterable(itertools.repeat(loader))
    for _ in range(WARM_UP_BATCHES):
        next(batches)
    if is_launched:
        distributed.barrier()
    start, samples = time.perf_counter(), 0
    while time.perf_counter() - start < float(seconds):
        samples += len(next(batches)["image"])
    rate = torch.tensor(samples / (time.perf_counter() - start))
    if is_launched:
        distributed.all_reduce(rate)
        distributed.destroy_process_group()
    if os.environ.get("RANK", "0") == "0":
        print(json.dumps({"samples_per_second": rate.item()}))


if __name__ == "__main__":
    main(*sys.argv[1:])
