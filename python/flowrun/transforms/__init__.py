"""Runs the transforms of torchvision, timm and Albumentations as native stages, where the result is equivalent."""

from flowrun.transforms.file_chain import FileChain, whole_chain
from flowrun.transforms.files import open_image
from flowrun.transforms.reports import Report, Step
from flowrun.transforms.translator import Translator

__all__ = ["FileChain", "Report", "Step", "Translator", "open_image", "whole_chain"]
