"""Trains a translator in eager PyTorch on batches that flowrun has dumped, and logs its steps as flowrun does."""

import argparse
import gc
import json
import os
from itertools import cycle
from pathlib import Path

import torch
from safetensors.torch import load_file
from torch import distributed
from torch.nn.parallel import DistributedDataParallel
from translators import Lstm, Transformer


def clip(parameters: list[torch.Tensor], most: float) -> None:
    """clip_grad_norm_ takes no sparse gradients."""
    for parameter in parameters:
        if parameter.grad.is_sparse:
            parameter.grad = parameter.grad.coalesce()
    values = [each.grad.values() if each.grad.is_sparse else each.grad for each in parameters]
    if (norm := float(torch.nn.utils.get_total_norm(values, foreach=True))) > most:
        torch._foreach_mul_(values, most / norm)


def train(options: argparse.Namespace) -> None:
    large = options.graph == "nmt_large_vocab"
    network = Lstm(options.words, 500, False, 0.3, False) if large else Transformer(options.words, 0.2)
    network.negatives = 8192 if large else 0
    network.source_embedding.sparse = network.target_embedding.sparse = options.sparse
    if large:
        # DDP takes sparse gradients from embeddings alone.
        weight, network.output.weight = network.output.weight, None
        assert weight is not None
        network.output_table = torch.nn.Embedding.from_pretrained(weight.data, freeze=False, sparse=options.sparse)
    parameters = list(network.parameters())
    model = (
        DistributedDataParallel(network, gradient_as_bucket_view=True, init_sync=False)
        if options.ranks > 1
        else network
    )
    optimizer = (
        torch.optim.SGD(parameters, 1, fused=not options.sparse)
        if large
        else torch.optim.Adam(parameters, 2e-4, (0.9, 0.98), fused=True)
    )
    batches = [load_file(file) for file in sorted(options.batches.iterdir())]
    gc.freeze()  # Otherwise a collection walks everything imported.
    with open(options.out / "metrics.jsonl" if options.rank == 0 else os.devnull, "w", buffering=1) as log:
        for batch in cycle(batches):
            tokens = int((batch["target"] >= 0).sum()) + len(batch["target"])
            with torch.autocast("cpu", torch.bfloat16, enabled=options.precision == "bf16"):
                total, _ = model(*(batch[side].chunk(options.ranks)[options.rank] for side in ("source", "target")))
            (total * options.ranks / tokens).backward()
            clip(parameters, 5 if large else 1)
            optimizer.step()
            optimizer.zero_grad()
            print(json.dumps({"tokens": tokens, "loss": total.item() * options.ranks / tokens}), file=log)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("graph", choices=("nmt_transformer", "nmt_large_vocab"))
    parser.add_argument("batches", type=Path)
    parser.add_argument("out", type=Path, help="a folder for the log, in which the ranks also meet")
    parser.add_argument("--words", type=int, nargs=2, required=True, help="the sizes of the vocabularies")
    parser.add_argument("--precision", choices=("float32", "bf16"), default="float32")
    parser.add_argument("--sparse", action="store_true")
    parser.add_argument("--ranks", type=int, default=1, help="of DDP on Gloo")
    parser.add_argument("--rank", type=int, default=0)
    options = parser.parse_args()
    torch.manual_seed(0)
    if options.ranks > 1:
        meeting = (options.out / "meeting").resolve().as_uri()
        distributed.init_process_group("gloo", init_method=meeting, rank=options.rank, world_size=options.ranks)
    train(options)


if __name__ == "__main__":
    main()
