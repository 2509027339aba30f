"""The moving average of a model's weights."""

import torch

from flowrun.training.arrays import Tensors, load_into


class Average:
    def __init__(self, model: torch.nn.Module) -> None:
        self._model = model
        self._trained: Tensors | None = None  # while the model holds the average
        self.tensors: Tensors = {}
        self.buffers: list[torch.Tensor] = []  # those among them that are no parameters
        for name, tensor in model.state_dict(keep_vars=True).items():
            is_buffer = not isinstance(tensor, torch.nn.Parameter)
            is_plain = is_buffer and tensor.is_floating_point() and tensor.isfinite().all()  # and no mask
            if tensor.requires_grad or is_plain:
                self.tensors[name] = tensor.detach().clone()
                self.buffers += [self.tensors[name]] * is_buffer

    def update(self, decay: float) -> None:
        state = self._model.state_dict()
        torch._foreach_lerp_(list(self.tensors.values()), [state[name] for name in self.tensors], 1 - decay)

    def show(self, is_shown: bool) -> None:
        """Puts the average into the model, or the trained weights back."""
        if is_shown and self._trained is None:
            self._trained = {name: it.clone() for name, it in self._model.state_dict().items() if name in self.tensors}
            load_into(self._model, self.tensors)
        elif not is_shown and self._trained is not None:
            load_into(self._model, self._trained)
            self._trained = None
