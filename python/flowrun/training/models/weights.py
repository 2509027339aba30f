"""Puts the tensors of `weights` into a model, by their names and shapes."""

import collections

from flowrun.errors import Refusal
from flowrun.training.arrays import Tensors
from flowrun.training.models.built import Built, head_of, listed
from flowrun.training.settings import Request


def cuts_of(name: str) -> list[tuple[str, str]]:
    """("", "a.b.c"), ("a.", "b.c") and ("a.b.", "c") for "a.b.c"."""
    ends = [0, *(place + 1 for place, letter in enumerate(name) if letter == ".")]
    return [(name[:end], name[end:]) for end in ends]


def wrappers_of(given: Tensors, own: Tensors) -> tuple[str, str]:
    """The prefixes, such as "module." there and "backbone.body." here, without which most names agree."""
    prefixes = collections.defaultdict(list)
    for name, tensor in own.items():
        for prefix, rest in cuts_of(name)[:-1] or [("", name)]:
            prefixes[rest, tensor.shape].append(prefix)
    votes = collections.Counter({("", ""): 0})
    for name, tensor in given.items():
        for foreign, rest in cuts_of(name):
            votes.update((foreign, prefix) for prefix in prefixes.get((rest, tensor.shape), ()))
    return max(votes, key=lambda pair: (votes[pair], -len(pair[0] + pair[1])))


def load_weights(built: Built, given: Tensors, request: Request) -> None:
    file, own = request.weights or {}, built.model.state_dict()
    title, head = file["title"], head_of(built.model)
    foreign, prefix = wrappers_of(given, own)
    places = {name: prefix + name.removeprefix(foreign) for name in [*given, *file["unread"]]}
    for name in file["unread"]:
        if places[name] in own:
            raise Refusal(f"in {title}, {name} is not plain numbers\n  save it as a dense tensor of floats")
    loaded, left_over, by_class = [], [], False
    classifies = request.task in ("classification", "multilabel")
    for name, tensor in given.items():
        place = places[name]
        target = own.get(place)
        has_classes = place in head and classifies and len(tensor) == file["classes"] > 0
        if target is not None and has_classes and tensor.shape[1:] == target.shape[1:]:
            target[file["rows_here"]] = tensor[file["rows_there"]].to(target.dtype)
            by_class = True
        elif target is not None and tensor.shape == target.shape:
            target.copy_(tensor)
        else:
            left_over.append(name)
            continue
        if not target.isfinite().all():
            raise Refusal(f"in {title}, {name} is not finite\n  use other weights")
        loaded.append(place)

    parameters = dict(built.model.named_parameters())
    built.random_parameters = [name for name in parameters if name not in loaded]
    scope = prefix if "backbone" in prefix else "backbone." if hasattr(built.model, "backbone") else ""
    backbone = {name: it.numel() for name, it in parameters.items() if name.startswith(scope) and name not in head}
    missing = {name: size for name, size in backbone.items() if name not in loaded}
    share = 1 - max(len(missing) / len(backbone), sum(missing.values()) / sum(backbone.values())) if missing else 1
    if not loaded or share < request.min_loaded:
        raise Refusal(
            f"{title} sets only {share * bool(loaded):.0%} of the backbone{listed('; it lacks', missing)}\n"
            f"  name weights of this model; --set {request.node}.min_loaded=0 starts the rest at random"
        )
    unused = [name for name in left_over if places[name] not in head and not name.endswith("num_batches_tracked")]
    if 2 * sum(given[name].numel() for name in unused) > sum(own[name].numel() for name in loaded):
        raise Refusal(
            f"{title} is another network's{listed('; this one has no place for', unused)}\n"
            "  choose the model that it was made for, or other weights"
        )
    is_same_order = file["rows_here"] == file["rows_there"] == list(range(len(request.classes)))
    if file["classes"] == len(request.classes) > 0 and not (by_class or is_same_order):
        built.warnings.append(f"{title} has other classes, or another order, so its head must first unlearn those")
    entry = f', its entry "{file["key"]}"' * bool(file["key"])
    lines = [listed("replaced by new ones", built.random_parameters), listed("left over", unused)]
    built.notes.append(
        "\n  ".join([f"loaded {len(loaded)} of {len(own)} tensors from {title}{entry}", *filter(None, lines)])
    )
    built.pretrained = {
        "source": title,
        "loaded": len(loaded),
        "replaced": built.random_parameters,
        "left_over": left_over,
    }
