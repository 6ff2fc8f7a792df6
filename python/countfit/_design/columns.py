"""Which columns of a matrix the others determine, whatever their units."""

import numpy as np

# For columns of length 1. Rounding leaves about 1e-16 of a dependent column, and a covariate
# with a mean of 1e9 and a spread of 1 keeps 1e-9.
RANK_TOLERANCE = 1e-12


def triangle(matrix: np.ndarray) -> np.ndarray:
    """A small matrix whose columns have the angles of `matrix`'s, and a length of 1 or 0."""
    largest = np.abs(matrix).max(axis=0, initial=0)
    upper = np.linalg.qr(matrix / np.where(largest > 0, largest, 1), mode="r")
    return upper / np.where(largest > 0, np.linalg.norm(upper, axis=0), 1)


def independent(matrix: np.ndarray) -> np.ndarray:
    """A mask of the columns that those before them do not determine."""
    upper = triangle(matrix)
    kept = np.zeros(matrix.shape[1], dtype=bool)
    basis, size = np.zeros((len(upper), len(upper))), 0
    for position, column in enumerate(upper.T):
        rest, known = column, basis[:size]
        for _ in range(2):  # the second pass takes out the rounding of the first
            rest = rest - (known @ rest) @ known
        if (length := np.linalg.norm(rest)) > 10 * RANK_TOLERANCE and size < len(basis):
            basis[size], kept[position] = rest / length, True
            size += 1
    return kept


def spans(matrix: np.ndarray, others: np.ndarray) -> bool:
    """Whether the columns of `matrix` determine the column or columns `others`."""
    return not independent(np.column_stack([matrix, others]))[matrix.shape[1] :].any()


def indicators(codes: np.ndarray) -> np.ndarray:
    """A column of 0 and 1 for each code from 0 to the largest."""
    return (codes[:, None] == np.arange(int(codes.max()) + 1)).astype(float)
