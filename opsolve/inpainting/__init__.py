"""Filling the gaps in images, rasters and volumes."""

from opsolve.inpainting.inpainter import Inpainter, UnfilledWarning, inpaint

__all__ = ["Inpainter", "UnfilledWarning", "inpaint"]
