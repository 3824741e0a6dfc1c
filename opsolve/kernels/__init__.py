"""The only Numba code: loops over plain arrays, with no checks of their own."""
