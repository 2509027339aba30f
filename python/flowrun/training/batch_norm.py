"""The modes of `batch_norm`, for any subclass of PyTorch's layers."""

from collections.abc import Callable
from typing import Any

import torch


def batch_norms_of(model: torch.nn.Module) -> dict[str, torch.nn.Module]:
    kind = torch.nn.modules.batchnorm._BatchNorm
    return {name: module for name, module in model.named_modules() if isinstance(module, kind)}


class SumOverReplicas(torch.autograd.Function):  # type: ignore[misc]
    @staticmethod
    def forward(context: Any, own: torch.Tensor) -> torch.Tensor:
        total = own.clone(memory_format=torch.contiguous_format)
        torch.distributed.all_reduce(total)
        return total

    @staticmethod
    def backward(context: Any, gradient: torch.Tensor) -> torch.Tensor:
        return SumOverReplicas.forward(context, gradient)


class SharedStatistics(torch.overrides.TorchFunctionMode):  # type: ignore[misc]
    """Takes the place of `batch_norm` within these layers. PyTorch's SyncBatchNorm would need a GPU, and plain ones."""

    def __init__(self, layers: list[torch.nn.Module]) -> None:
        super().__init__()
        self.share: int | None = None  # 1, or 0 for a stand-in that enters no statistic, or None to stay apart
        for layer in layers:
            layer.forward = torch.compiler.disable(self._around(layer.forward))

    def _around(self, forward: Callable[..., Any]) -> Callable[..., Any]:
        def shared(*arguments: Any, **named: Any) -> Any:
            with self:
                return forward(*arguments, **named)

        return shared

    def __torch_function__(self, function: Any, types: Any, arguments: Any = (), named: Any = None) -> Any:
        named = named or {}
        if function is torch.nn.functional.batch_norm and named["training"] and self.share is not None:
            return self._normalize(self.share, *arguments, **named)
        return function(*arguments, **named)

    @staticmethod
    def _normalize(
        share: int,
        given: Any,
        means: Any,
        variances: Any,
        weight: Any,
        bias: Any,
        momentum: float,
        eps: float,
        **_: Any,
    ) -> torch.Tensor:
        values = given.float()
        own_variance, own_mean = (
            each.double() for each in torch.var_mean(values, [0, *range(2, values.ndim)], correction=0)
        )
        own = torch.stack([torch.ones_like(own_mean), own_mean, own_variance + own_mean.square()])
        count, total, squares = SumOverReplicas.apply(own * (share * values.numel() // values.shape[1]))
        count = count.clamp_min(1)
        mean = total / count
        variance = (squares / count - mean.square()).clamp_min(0)
        if means is not None:
            with torch.no_grad():
                rate = momentum * (count > 1).to(means.dtype)
                means.lerp_(mean.to(means.dtype), rate)
                variances.lerp_((variance * count / (count - 1).clamp_min(1)).to(means.dtype), rate)
        scale = (variance + eps).rsqrt() * (1 if weight is None else weight)
        shift = (0 if bias is None else bias) - mean * scale
        shape = (-1, *[1] * (values.ndim - 2))
        return torch.addcmul(shift.float().view(shape), values, scale.float().view(shape)).to(given.dtype)
