"""What a variable's name and values say of its role: a label of units, or a nuisance."""

import re

import pandas as pd

_UNITS = (
    "subject subj patient participant person individual indiv ind volunteer donor host animal "
    "mouse rat plant cage tank litter family pair"
)
_HANDLING = "batch lane run plate flowcell chip pool kit operator block replicate rep"
# What may follow the noun in a name such as "subject_id" or "BatchNo".
_NUMBERING = ("id", "no", "nr", "num", "number", "code")
# Surrogate variables, factors of unwanted variation and principal components, by their tools.
_ESTIMATED = re.compile(r"(sv|w|ruv|pc|peer)[._]?\d+", re.IGNORECASE)
# More groups than this, none of them replicated within another factor, are blocks.
_MOST_CONDITIONS = 6


def names_labels(name: str) -> bool:
    """Whether a name says that its values only tell units or batches apart.

    The last noun decides: "seq_batch" and "MouseID" are labels, and "donor_age" is not.
    """
    words = [word.lower() for word in re.findall(r"[A-Z]?[a-z]+|[A-Z]+(?![a-z])", name)]
    nouns = [word for word in words if word not in _NUMBERING]
    if not nouns or words[-1] == "id":
        return bool(words) and words[-1] == "id"
    return bool(re.fullmatch(rf"({'|'.join(f'{_UNITS} {_HANDLING}'.split())})(id|e?s)?", nouns[-1]))


def is_nuisance(name: str, variables: pd.DataFrame) -> bool:
    """Whether a variable is plainly in the design only to be adjusted for."""
    if names_labels(name) or _ESTIMATED.fullmatch(name):
        return True
    factors = variables.select_dtypes("category")
    return (
        name in factors
        and factors[name].nunique() > _MOST_CONDITIONS
        and not factors.duplicated().any()
    )
