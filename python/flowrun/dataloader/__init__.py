"""`flowrun.DataLoader`, which takes the place of PyTorch's. docs/dataloader.md is the guide."""

from flowrun.dataloader.loader import DataLoader

__all__ = ["DataLoader"]
