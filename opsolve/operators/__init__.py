"""The catalogue of operators."""

from opsolve.core.algebra import Identity, stack
from opsolve.core.foreign import asoperator
from opsolve.operators.arranging import Crop, Flip, Pad, Reshape, Transpose
from opsolve.operators.blocks import Zero, block, block_diag, hstack
from opsolve.operators.convolution import Convolve, Stencil
from opsolve.operators.derivatives import (
    Derivative,
    DirectionalDerivative,
    Gradient,
    Hessian,
    Laplacian,
)
from opsolve.operators.function import Function
from opsolve.operators.graph import Incidence
from opsolve.operators.pointwise import Diagonal, Mask
from opsolve.operators.reductions import BlockAverage, CumulativeSum, Sum
from opsolve.operators.sampling import Interpolate, Sample
from opsolve.operators.tensor import along, kron
from opsolve.operators.transforms import DCT, FFT, Wavelet

__all__ = [
    "DCT",
    "FFT",
    "BlockAverage",
    "Convolve",
    "Crop",
    "CumulativeSum",
    "Derivative",
    "Diagonal",
    "DirectionalDerivative",
    "Flip",
    "Function",
    "Gradient",
    "Hessian",
    "Identity",
    "Incidence",
    "Interpolate",
    "Laplacian",
    "Mask",
    "Pad",
    "Reshape",
    "Sample",
    "Stencil",
    "Sum",
    "Transpose",
    "Wavelet",
    "Zero",
    "along",
    "asoperator",
    "block",
    "block_diag",
    "hstack",
    "kron",
    "stack",
]
