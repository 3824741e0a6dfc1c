"""A small instance of each PyLops operator that needs no further package."""

import numpy as np
import pylops
from pylops import avo, medical
from pylops import signalprocessing as signal
from pylops import waveeqprocessing as waves
from pylops.avo import poststack, prestack

rng = np.random.default_rng(0)
GRID, CUBE = (6, 8), (4, 5, 6)
t, h, p = np.arange(8) * 0.1, np.arange(5.0) - 2, np.linspace(-0.05, 0.05, 3)
wave, angles = np.array([-0.2, 0.5, 1, 0.5, -0.2]), np.array([0.0, 10, 20])
stations = np.array([[1.0, 3], [0, 0]])


def numbers(*shape):
    return rng.random(shape)


def matrix(rows=3, columns=4):
    return pylops.MatrixMult(numbers(rows, columns))


CATALOGUE = {
    "FunctionOperator": lambda: pylops.FunctionOperator(np.flip, np.flip, 5, 5),
    "MemoizeOperator": lambda: pylops.MemoizeOperator(matrix()),
    "Regression": lambda: pylops.Regression(t, 2),
    "LinearRegression": lambda: pylops.LinearRegression(t),
    "MatrixMult": lambda: pylops.MatrixMult(numbers(3, 4), otherdims=(2,)),
    "Diagonal": lambda: pylops.Diagonal(numbers(8) + 1j, dims=GRID, dtype=complex),
    "Zero": lambda: pylops.Zero(3, 4),
    "Identity": lambda: pylops.Identity(5),
    "Restriction": lambda: pylops.Restriction(GRID, [1, 4], axis=0),
    "Flip": lambda: pylops.Flip(GRID),
    "Symmetrize": lambda: pylops.Symmetrize(GRID),
    "Spread": lambda: pylops.Spread((2, 4), (3, 4), table=np.floor(4 * numbers(2, 4, 3))),
    "Transpose": lambda: pylops.Transpose(CUBE, (2, 0, 1)),
    "Roll": lambda: pylops.Roll(GRID),
    "Pad": lambda: pylops.Pad(GRID, ((1, 2), (0, 1))),
    "Sum": lambda: pylops.Sum(GRID),
    "VStack": lambda: pylops.VStack([matrix(), matrix()]),
    "HStack": lambda: pylops.HStack([matrix(), matrix()]),
    "Block": lambda: pylops.Block([[matrix(), matrix()], [matrix(), matrix()]]),
    "BlockDiag": lambda: pylops.BlockDiag([matrix(), matrix()]),
    "Kronecker": lambda: pylops.Kronecker(matrix(), matrix()),
    "Real": lambda: pylops.Real(GRID),
    "Imag": lambda: pylops.Imag(GRID),
    "Conj": lambda: pylops.Conj(GRID),
    "Smoothing1D": lambda: pylops.Smoothing1D(3, GRID),
    "Smoothing2D": lambda: pylops.Smoothing2D((3, 3), GRID),
    "SmoothingND": lambda: pylops.SmoothingND((3, 3, 3), CUBE, axes=(0, 1, 2)),
    "CausalIntegration": lambda: pylops.CausalIntegration(GRID),
    "FirstDerivative": lambda: pylops.FirstDerivative(GRID, edge=True),
    "SecondDerivative": lambda: pylops.SecondDerivative(GRID, edge=True),
    "Laplacian": lambda: pylops.Laplacian(GRID),
    "Gradient": lambda: pylops.Gradient(GRID),
    "FirstDirectionalDerivative": lambda: pylops.FirstDirectionalDerivative(GRID, numbers(2)),
    "SecondDirectionalDerivative": lambda: pylops.SecondDirectionalDerivative(GRID, numbers(2)),
    "FFT": lambda: signal.FFT(GRID),
    "FFT, real": lambda: signal.FFT(GRID, real=True, dtype=float),
    "FFT, real input": lambda: signal.FFT(GRID, dtype=float),
    "FFT2D": lambda: signal.FFT2D(GRID),
    "FFT2D, real": lambda: signal.FFT2D(GRID, real=True, dtype=float, engine="scipy"),
    "FFTND": lambda: signal.FFTND(CUBE),
    "Shift": lambda: signal.Shift(GRID, 1.5),
    "Shift, real": lambda: signal.Shift(GRID, 1.5, real=True, dtype=float),
    "Convolve1D": lambda: signal.Convolve1D(GRID, numbers(3), offset=1),
    "Convolve2D": lambda: signal.Convolve2D(GRID, numbers(3, 3), offset=(1, 1)),
    "ConvolveND": lambda: signal.ConvolveND(CUBE, numbers(3, 3, 3), (1, 1, 1), (0, 1, 2)),
    "NonStationaryConvolve1D": lambda: signal.NonStationaryConvolve1D(9, numbers(2, 3), (2, 6)),
    "NonStationaryConvolve2D": lambda: signal.NonStationaryConvolve2D(
        GRID, numbers(2, 2, 3, 3), (1, 4), (2, 5)
    ),
    "NonStationaryConvolve3D": lambda: signal.NonStationaryConvolve3D(
        (4, 4, 4), numbers(2, 2, 2, 3, 3, 3), (1, 2), (1, 2), (1, 2)
    ),
    "NonStationaryFilters1D": lambda: signal.NonStationaryFilters1D(numbers(9), 3, (2, 6)),
    "NonStationaryFilters2D": lambda: signal.NonStationaryFilters2D(
        numbers(*GRID), (3, 3), (1, 4), (2, 5)
    ),
    "Interp": lambda: signal.Interp(GRID, np.array([0.5, 3.2]))[0],
    "InterpCubicSpline": lambda: signal.InterpCubicSpline(GRID, np.array([0.5, 3.2])),
    "Bilinear": lambda: signal.Bilinear(4 * numbers(2, 5), GRID),
    "Downsample2D": lambda: signal.Downsample2D((12, 12)),
    "Radon2D": lambda: signal.Radon2D(t, h, p),
    "Radon3D": lambda: signal.Radon3D(t[:4], h[:2], h[:3], p[:2], p[:2]),
    "FourierRadon2D": lambda: signal.FourierRadon2D(t, h, p, 16),
    "FourierRadon3D": lambda: signal.FourierRadon3D(t, h[:2], h[:3], p[:2], p[:2], 16),
    "ChirpRadon2D": lambda: signal.ChirpRadon2D(t, h, 0.1),
    "ChirpRadon3D": lambda: signal.ChirpRadon3D(t, h[:3], h[:3], (0.1, 0.1)),
    "Sliding1D": lambda: signal.Sliding1D(matrix(4, 3), 9, 8, 4, 2),
    "Sliding2D": lambda: signal.Sliding2D(pylops.Identity((4, 3)), (12, 3), (8, 3), 4, 2),
    "Sliding3D": lambda: signal.Sliding3D(
        pylops.Identity((4, 4, 2)), (8, 8, 2), (6, 6, 2), (4, 4), (2, 2), (4, 4, 2)
    ),
    "Patch2D": lambda: signal.Patch2D(
        pylops.Identity((4, 4)), (8, 8), (6, 6), (4, 4), (2, 2), (4, 4)
    ),
    "Patch3D": lambda: signal.Patch3D(
        matrix(64, 8), (4, 4, 4), (6, 6, 6), (4, 4, 4), (2, 2, 2), (2, 2, 2)
    ),
    "Fredholm1": lambda: signal.Fredholm1(numbers(2, 3, 4), nz=2),
    "DWT": lambda: signal.DWT(GRID),
    "DWT, biorthogonal": lambda: signal.DWT(16, wavelet="bior2.2"),
    "DWT2D": lambda: signal.DWT2D(GRID),
    "DWTND": lambda: signal.DWTND((4, 4, 4)),
    "SWT": lambda: signal.SWT(GRID),
    "SWT2D": lambda: signal.SWT2D(GRID),
    "SWTND": lambda: signal.SWTND((4, 4, 4)),
    "Seislet": lambda: signal.Seislet(0.1 * numbers(4, 8)),
    "DCT": lambda: signal.DCT(GRID),
    "PWSprayer2D": lambda: signal.PWSprayer2D(GRID, 0.1 * numbers(*GRID), radius=2),
    "PWSmoother2D": lambda: signal.PWSmoother2D(GRID, 0.1 * numbers(*GRID), radius=2),
    "MDC": lambda: waves.MDC(numbers(4, 2, 3) + 1j * numbers(4, 2, 3), 7, 1),
    "PressureToVelocity": lambda: waves.PressureToVelocity(8, 8, 0.004, 10, 1000, 1500, ntaper=2),
    "UpDownComposition2D": lambda: waves.UpDownComposition2D(8, 8, 0.004, 10, 1, 1500, ntaper=2),
    "UpDownComposition3D": lambda: waves.UpDownComposition3D(
        7, (7, 7), 0.004, (10, 10), 1, 1500, ntaper=2
    ),
    "PhaseShift": lambda: waves.PhaseShift(
        1500, 10, 8, np.fft.rfftfreq(8, 0.004), np.fft.fftshift(np.fft.fftfreq(6, 10))
    ),
    "BlendingContinuous": lambda: waves.BlendingContinuous(8, 2, 3, 0.1, np.array([0, 0.25, 0.6])),
    "BlendingGroup": lambda: waves.BlendingGroup(8, 2, 4, 0.1, 0.2 * numbers(2, 2), 2, 2),
    "BlendingHalf": lambda: waves.BlendingHalf(8, 2, 4, 0.1, 0.2 * numbers(2, 2), 2, 2),
    "Kirchhoff": lambda: waves.Kirchhoff(
        np.arange(4.0),
        np.arange(5.0),
        np.arange(12.0),
        stations,
        stations,
        1.0,
        wave,
        2,
        mode="analytic",
    ),
    "AVOLinearModelling": lambda: avo.avo.AVOLinearModelling(angles, nt0=4),
    "PoststackLinearModelling": lambda: poststack.PoststackLinearModelling(wave, 12),
    "PrestackLinearModelling": lambda: prestack.PrestackLinearModelling(wave, angles, nt0=12),
    "PrestackWaveletModelling": lambda: prestack.PrestackWaveletModelling(
        numbers(12, 3), angles, 5
    ),
    "MRI2D": lambda: medical.MRI2D(GRID, numbers(*GRID) < 0.5),
}
