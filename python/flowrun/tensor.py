from dataclasses import dataclass, field
from typing import Any


@dataclass(frozen=True, eq=False)
class Tensor:
    """A field of a batch, in main memory. `torch.from_dlpack` and `numpy.asarray` take it without a copy.

    The memory is the holder's to keep and to write to. It is reused once all that was made from it is gone.
    """

    _array: Any = field(repr=False)
    shape: tuple[int, ...]
    dtype: str

    def __dlpack__(self, **options: Any) -> Any:
        return self._array.__dlpack__(**options)

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> Any:
        if self.dtype == "bfloat16":
            raise TypeError('NumPy has no bfloat16\n  use torch.from_dlpack, or give the batcher dtype = "float16"')
        import numpy  # only NumPy calls this, and the package does not need it otherwise

        return (numpy.array if copy else numpy.asarray)(numpy.from_dlpack(self), dtype)

    def __dlpack_device__(self) -> tuple[int, int]:
        device: tuple[int, int] = self._array.__dlpack_device__()
        return device
