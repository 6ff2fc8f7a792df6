"""A design with its size factors, in the form that the core takes."""

from __future__ import annotations

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np


@dataclass(frozen=True)
class Layout:
    """A design matrix with its size factors.

    Samples with the same row of the matrix have one covariate *pattern*, and share a rate.
    """

    rows: np.ndarray
    """The distinct rows of the design matrix: one for each pattern."""
    patterns: np.ndarray
    """The pattern of each sample."""
    sizes: np.ndarray
    factors: np.ndarray | None = None
    """Features × samples, about 1: what a count's size factor is, over its sample's. With them a
    layout serves those features alone."""

    @classmethod
    def of(cls, matrix: np.ndarray, sizes: np.ndarray, factors: np.ndarray | None = None) -> Layout:
        patterns = distinct_rows(matrix)
        first = np.unique(patterns, return_index=True)[1]
        rows = np.ascontiguousarray(matrix[first], float)
        return cls(rows, patterns, np.asarray(sizes, float), factors)

    def under(self, matrix: np.ndarray) -> Layout:
        """These size factors with another design matrix."""
        return Layout.of(matrix, self.sizes, self.factors)

    def take(self, features: np.ndarray | slice | int) -> Layout:
        """The layout of some of the features."""
        return self if self.factors is None else replace(self, factors=self.factors[features])

    @property
    def count_sizes(self) -> np.ndarray:
        """The size factor of each count, in a shape that fits μ."""
        return self.sizes if self.factors is None else self.factors * self.sizes

    @property
    def depths(self) -> np.ndarray:
        """The sum of the size factors in each pattern, in a shape that fits the rates."""
        order = np.argsort(self.patterns, kind="stable")
        starts = np.searchsorted(self.patterns[order], np.arange(len(self.rows)))
        return np.add.reduceat(self.count_sizes[..., order], starts, axis=-1)

    @cached_property
    def span(self) -> np.ndarray:
        """An orthonormal basis of the log rates that the design allows."""
        return np.asarray(np.linalg.qr(self.rows)[0])

    @property
    def matrix(self) -> np.ndarray:
        """The design matrix, with a row for each sample."""
        return self.rows[self.patterns]

    def means(self, rates: np.ndarray) -> np.ndarray:
        """μ for each sample, from rates whose last axis is the patterns."""
        return rates[..., self.patterns] * self.count_sizes

    def by_sample(self, values: np.ndarray) -> np.ndarray:
        """Dispersions or the like, whose last axis is 1 or the patterns, in a shape that fits μ."""
        return values if values.shape[-1] == 1 else values[..., self.patterns]


def distinct_rows(matrix: np.ndarray) -> np.ndarray:
    """Which distinct row each row is, numbered by first appearance."""
    seen: dict[bytes, int] = {}
    # Adding 0 turns -0.0, which would be a row of its own, into 0.
    rows = np.ascontiguousarray(matrix + 0.0)
    keys = rows.view(f"S{rows[0].nbytes}").ravel().tolist() if rows.size else [b""] * len(rows)
    return np.array([seen.setdefault(key, len(seen)) for key in keys], dtype=np.int64)
