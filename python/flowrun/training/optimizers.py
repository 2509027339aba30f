"""Any optimizer of torch.optim, with its state kept by the parameters' names."""

import inspect
from collections.abc import Callable
from typing import Any

import torch

from flowrun.errors import Refusal
from flowrun.training.arrays import Tensors
from flowrun.training.settings import Settings


def optimizer_class(name: str) -> Any:
    kinds = {key.lower(): kind for key, kind in vars(torch.optim).items() if isinstance(kind, type)}
    del kinds["optimizer"], kinds["sparseadam"]  # the gradients are dense
    if name.lower() not in kinds:
        raise Refusal(f'optimizer.type is "{name}"\n  expected one of: {", ".join(sorted(kinds))}')
    return kinds[name.lower()]


def flatten(state: Any, name: str, tensors: Tensors) -> Any:
    """Moves the tensors out, and leaves their names in their places."""
    if isinstance(state, torch.Tensor):
        tensors[name] = state
        return {"tensor": name}
    return [flatten(item, f"{name}/{i}", tensors) for i, item in enumerate(state)] if isinstance(state, list) else state


def unflatten(state: Any, tensors: Tensors) -> Any:
    if isinstance(state, dict):
        return tensors[state["tensor"]].clone()
    return [unflatten(item, tensors) for item in state] if isinstance(state, list) else state


class Optimizer:
    def __init__(self, parameters: Tensors, settings: Settings) -> None:
        if not parameters:
            raise Refusal("the model has no parameter that requires a gradient\n  leave some unfrozen")
        kind = optimizer_class(settings.optimizer)
        accepted = [name for name in inspect.signature(kind).parameters if name not in ("params", "lr")]
        arguments = {key: tuple(it) if isinstance(it, list) else it for key, it in settings.optimizer_arguments.items()}
        for key in arguments.keys() - accepted:
            raise Refusal(f"the optimizer {kind.__name__} takes no `{key}`\n  it takes: {', '.join(accepted)}")
        if kind in (torch.optim.SGD, torch.optim.Adam, torch.optim.AdamW) and "foreach" not in arguments:
            arguments.setdefault("fused", True)
        groups: dict[tuple[float, bool], list[str]] = {}
        for name in parameters:
            rate, decays = settings.rates[name]
            groups.setdefault((rate, decays), []).append(name)
        self._parameters = {name: parameters[name] for names in groups.values() for name in names}
        self._rates = [rate for rate, _ in groups]
        self._type = settings.optimizer.lower()
        self._steps = 0
        listed = [
            {"params": [parameters[name] for name in names], **({} if decays else {"weight_decay": 0})}
            for (_, decays), names in groups.items()
        ]
        try:
            self._inner = kind(listed, lr=settings.learning_rate, **arguments)
        except (TypeError, ValueError, RuntimeError) as error:
            raise Refusal(f"the optimizer {kind.__name__} says: {error}\n  change `optimizer`, or `freeze`") from None

    def step(self, rate_factor: float, loss: float, again: Callable[[], float]) -> None:
        """`again` computes the gradients anew, and returns the loss."""
        for group, rate in zip(self._inner.param_groups, self._rates, strict=True):
            group["lr"] = rate * rate_factor
        known = [loss]
        is_iterative = isinstance(self._inner, torch.optim.LBFGS)
        self._inner.step((lambda: known.pop() if known else again()) if is_iterative else None)
        self._steps += 1

    def _options_with_state(self) -> list[str]:
        return [name for name in ("amsgrad", "centered", "momentum") if self._inner.defaults.get(name)]

    def save(self) -> tuple[dict[str, Any], Tensors]:
        """Under the names that the LibTorch trainer has, so that each takes the other's."""
        tensors = {"optimizer/steps": torch.tensor(self._steps)}
        others = {}
        for name, parameter in self._parameters.items():
            for kind, state in self._inner.state.get(parameter, {}).items():
                rest = flatten(state, f"optimizer/{name}/{kind}", tensors)
                if not isinstance(state, torch.Tensor):
                    others[f"optimizer/{name}/{kind}"] = rest
        return {
            "optimizer": self._type,
            "optimizer_options": self._options_with_state(),
            "optimizer_state": others,
        }, tensors

    def load(self, tensors: Tensors, attributes: dict[str, Any]) -> None:
        """It starts afresh after an optimizer with other state, and so does a parameter that was frozen."""
        options = self._options_with_state()
        if attributes.get("optimizer") != self._type or attributes.get("optimizer_options", options) != options:
            return
        self._steps = int(tensors["optimizer/steps"])
        found = {name: {"tensor": name} for name in tensors} | attributes.get("optimizer_state", {})
        states: dict[str, dict[str, Any]] = {}
        for path, state in found.items():
            if len(parts := path.split("/")) == 3 and parts[0] == "optimizer" and parts[1] in self._parameters:
                states.setdefault(parts[1], {})[parts[2]] = unflatten(state, tensors)
        if self._type == "sgd" and states and self._inner.defaults["momentum"]:  # its fused kernel wants all or none
            for name, parameter in self._parameters.items():
                states.setdefault(name, {"momentum_buffer": torch.zeros_like(parameter)})
        for name, own in states.items():
            if "exp_avg" in own:
                own.setdefault("step", torch.tensor(float(self._steps)))
            for kind, state in own.items():  # the fused kernels walk memory, so a state needs its parameter's strides
                if isinstance(state, torch.Tensor) and state.ndim > 1 and state.shape == self._parameters[name].shape:
                    own[kind] = torch.empty_like(self._parameters[name]).copy_(state)
        before = self._inner.state_dict()
        numbered = {number: states[name] for number, name in enumerate(self._parameters) if name in states}
        self._inner.load_state_dict({**before, "state": {**before["state"], **numbered}})
