"""A design with its size factors, in the form that the core takes."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np


@dataclass(frozen=True)
class Layout:
    """A design matrix with its size factors. Unlike a study, it is small to send.

    Samples with the same row of the matrix have one covariate *pattern*, and share a rate.
    """

    rows: np.ndarray
    """The distinct rows of the design matrix: one for each pattern."""
    patterns: np.ndarray
    """The pattern of each sample."""
    sizes: np.ndarray

    @classmethod
    def of(cls, matrix: np.ndarray, sizes: np.ndarray) -> Layout:
        patterns = distinct_rows(matrix)
        first = np.unique(patterns, return_index=True)[1]
        return cls(np.ascontiguousarray(matrix[first], float), patterns, np.asarray(sizes, float))

    @property
    def matrix(self) -> np.ndarray:
        """The design matrix, with a row for each sample."""
        return self.rows[self.patterns]

    def means(self, rates: np.ndarray) -> np.ndarray:
        """μ for each sample, from rates whose last axis is the patterns."""
        return rates[..., self.patterns] * self.sizes

    def by_sample(self, values: np.ndarray) -> np.ndarray:
        """Dispersions or the like, whose last axis is 1 or the patterns, in a shape that fits μ."""
        return values if values.shape[-1] == 1 else values[..., self.patterns]


def distinct_rows(matrix: np.ndarray) -> np.ndarray:
    """Which distinct row each row is, numbered by first appearance."""
    seen: dict[bytes, int] = {}
    # Adding 0 turns -0.0, which would be a row of its own, into 0.
    rows = np.ascontiguousarray(matrix + 0.0)
    return np.array([seen.setdefault(row.tobytes(), len(seen)) for row in rows], dtype=np.int64)
