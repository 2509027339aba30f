"""flowrun's data path, for your own training loop. docs/python.md is the guide."""

from flowrun._feed import version as __version__
from flowrun.errors import Error, Refusal
from flowrun.loader import Loader
from flowrun.tensor import Tensor

__all__ = ["Error", "Loader", "Refusal", "Tensor", "__version__"]
