"""Features turn a state into the vector that a linear value function weighs."""

from valuefit.features.base import Features, Join
from valuefit.features.fourier import Fourier
from valuefit.features.function import Function
from valuefit.features.identity import Identity
from valuefit.features.landmarks import Landmarks
from valuefit.features.lookup import Lookup
from valuefit.features.one_hot import OneHot
from valuefit.features.polynomial import Constant, Polynomial
from valuefit.features.radial import Radial
from valuefit.features.tiles import Tiles
from valuefit.features.wavelet import Wavelet

__all__ = [
    "Constant",
    "Features",
    "Fourier",
    "Function",
    "Identity",
    "Join",
    "Landmarks",
    "Lookup",
    "OneHot",
    "Polynomial",
    "Radial",
    "Tiles",
    "Wavelet",
]
