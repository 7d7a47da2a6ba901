"""Arrays to numbers: linear readers with their controls, erasure and dimension. Knows no model."""

from interp.probes.dimension import Dimension, intrinsic_dimension
from interp.probes.erasure import Eraser, fit_eraser
from interp.probes.fitting import Fit, fit_reader
from interp.probes.layers import Curve, fit_layers
from interp.probes.reader import Reader
from interp.probes.separation import Separation, separate

__all__ = [
    "Curve",
    "Dimension",
    "Eraser",
    "Fit",
    "Reader",
    "Separation",
    "fit_eraser",
    "fit_layers",
    "fit_reader",
    "intrinsic_dimension",
    "separate",
]
