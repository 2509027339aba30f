import ctypes
from dataclasses import dataclass, field
from typing import Any

# In DLPack: the code of bfloat16, and where a DLManagedTensor has its type's code.
BFLOAT = 4
CODE_OFFSET = 20

_capsule_pointer = ctypes.PYFUNCTYPE(ctypes.c_void_p, ctypes.py_object, ctypes.c_char_p)(
    ("PyCapsule_GetPointer", ctypes.pythonapi)
)


@dataclass(frozen=True, eq=False)
class Tensor:
    """A field of a batch, in main memory. `torch.from_dlpack` and `numpy.asarray` take it without a copy.

    The memory is the holder's to keep and to write to. It is reused once all that was made from it is gone.
    """

    _array: Any = field(repr=False)  # NumPy's, which has uint16 in place of bfloat16
    shape: tuple[int, ...]
    dtype: str

    def __dlpack__(self, **options: Any) -> Any:
        if self.dtype != "bfloat16":
            return self._array.__dlpack__(**options)
        capsule = (self._array.copy() if options.get("copy") else self._array).__dlpack__()
        ctypes.c_uint8.from_address(_capsule_pointer(capsule, b"dltensor") + CODE_OFFSET).value = BFLOAT
        return capsule

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> Any:
        if self.dtype == "bfloat16":
            raise TypeError('NumPy has no bfloat16\n  use torch.from_dlpack, or give the batcher dtype = "float16"')
        return self._array.astype(dtype or self.dtype, copy=bool(copy))

    def __dlpack_device__(self) -> tuple[int, int]:
        device: tuple[int, int] = self._array.__dlpack_device__()
        return device
