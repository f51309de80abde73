"""The network's CPU arithmetic: torch multiplies matrices, and numba kernels do the rest."""
