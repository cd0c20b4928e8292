"""A metric with its uncertainty, such that two models' figures on the same rows can be subtracted.

Errors come from the delta method. Each row has an influence on the metric, and rows of one
request are not independent, so their influences are added up before they are squared. For AUC
this is DeLong's variance in its clustered form (Obuchowski, Biometrics 1997).
"""

import math
from dataclasses import dataclass
from statistics import NormalDist

import numpy as np


@dataclass(frozen=True)
class Estimate:
    value: float
    influence: np.ndarray
    """What each independent unit, such as a request, adds to the value's error."""

    @classmethod
    def of_mean(cls, values: np.ndarray, weight: np.ndarray, unit: np.ndarray) -> "Estimate":
        """A weighted mean of rows. `unit` numbers each row's unit, from 0."""
        mean = float(np.average(values, weights=weight))
        return cls(mean, np.bincount(unit, weight * (values - mean)) / weight.sum())

    def __sub__(self, other: "Estimate") -> "Estimate":
        """The paired difference."""
        return Estimate(self.value - other.value, self.influence - other.influence)

    @property
    def error(self) -> float:
        """The standard error."""
        units = len(self.influence)
        return float(np.linalg.norm(self.influence)) * math.sqrt(units / max(1, units - 1))

    def interval(self, level: float = 0.95) -> tuple[float, float]:
        """Student's interval, whose quantile comes from the first term of Fisher's expansion."""
        z = NormalDist().inv_cdf((1 + level) / 2)
        half = self.error * (z + (z**3 + z) / (4 * max(1, len(self.influence) - 1)))
        return self.value - half, self.value + half


def units(group: np.ndarray) -> np.ndarray:
    """Numbers the groups from 0. Each row with group 0 is a unit of its own."""
    alone = group == 0
    named, number = np.unique(group[~alone], return_inverse=True)
    unit = np.empty(len(group), np.intp)
    unit[~alone], unit[alone] = number, len(named) + np.arange(alone.sum())
    return unit
