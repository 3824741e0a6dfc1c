"""The catalogue of operators."""

from opsolve.core.algebra import Identity, stack
from opsolve.core.foreign import asoperator
from opsolve.operators.arranging import Crop, Flip, Pad, Reshape, Transpose
from opsolve.operators.convolution import Convolve, Stencil
from opsolve.operators.derivatives import Gradient, Hessian, Laplacian
from opsolve.operators.function import Function
from opsolve.operators.pointwise import Diagonal, Mask
from opsolve.operators.reductions import BlockAverage, CumulativeSum, Sum
from opsolve.operators.sampling import Interpolate, Sample
from opsolve.operators.transforms import DCT, FFT, Wavelet

__all__ = [
    "DCT",
    "FFT",
    "BlockAverage",
    "Convolve",
    "Crop",
    "CumulativeSum",
    "Diagonal",
    "Flip",
    "Function",
    "Gradient",
    "Hessian",
    "Identity",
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
    "asoperator",
    "stack",
]
