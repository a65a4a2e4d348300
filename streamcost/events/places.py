"""Places on the Earth as points on a unit sphere, and the distances between them."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from streamcost.events.features import Floats

_EARTH_DIAMETER_KM = 2 * 6_371.0088


def points(latitudes: Floats, longitudes: Floats) -> Floats:
    """The point for each pair of degrees, along a new last axis. NaN if they are out of range."""
    is_place = (abs(latitudes) <= 90) & (abs(longitudes) <= 360)
    north, east = np.radians(np.where(is_place, [latitudes, longitudes], np.nan))
    radius = np.cos(north)
    return np.stack([radius * np.cos(east), radius * np.sin(east), np.sin(north)], axis=-1)


def km_between(first: NDArray[Any], second: NDArray[Any]) -> Floats:
    """The distances along the surface.

    >>> paris, sydney = points(np.array([48.86, -33.87]), np.array([2.35, 151.21]))
    >>> round(float(km_between(paris, sydney)), -1)
    16960.0
    """
    squares = np.subtract(first, second, dtype=float) ** 2
    chords = np.sqrt(squares[..., 0] + squares[..., 1] + squares[..., 2])
    return np.asarray(_EARTH_DIAMETER_KM * np.arcsin(np.minimum(chords / 2, 1)))
