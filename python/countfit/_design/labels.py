"""What a variable's name and values say of its role: a label, a quantity or a nuisance."""

import re

import numpy as np
import pandas as pd

_UNITS = (
    "subject subj patient participant person individual indiv ind volunteer donor host animal "
    "mouse mice rat plant cage tank litter family pair"
)
_HANDLING = "batch lane run plate flowcell chip pool kit operator block replicate rep"
_KINDS = "group condition genotype strain line type class cluster cohort study site tissue sample"
_QUANTITIES = (
    "t time timepoint tp zt second min minute h hr hour d day dpi hpi dpf hpf wk week month yr "
    "year age visit passage generation cycle stage grade score level dose dosage conc "
    "concentration dilution temp temperature ph depth distance size length weight count"
)
# What may follow the noun in a name such as "subject_id", and what starts "n_mice".
_NUMBERING, _COUNTING = ("id", "no", "nr", "num", "number", "code"), ("n", "num", "number")
# Surrogate variables, factors of unwanted variation and principal components, by their tools.
_ESTIMATED = re.compile(r"(sv|w|ruv|pc|peer)[._]?\d+", re.IGNORECASE)
# An experiment seldom has more conditions than this, or an ordinal scale more steps.
FEW_LEVELS = 6
# Serial numbers may have gaps, and a subject may lack a sample.
_MOSTLY = 0.75


def names_units(name: str) -> bool:
    """Whether a name says that its values tell subjects apart."""
    return _last_noun_in(name, _UNITS)


def names_handling(name: str) -> bool:
    """Whether a name says that its values tell batches apart."""
    return _last_noun_in(name, _HANDLING)


def names_quantity(name: str) -> bool:
    words = _words(name)
    return any(_among(word, _QUANTITIES) for word in words) or _counts_things(words)


def is_nuisance(name: str, variables: pd.DataFrame) -> bool:
    """Whether a variable is plainly in the design only to be adjusted for."""
    if _names_ids(name) or _ESTIMATED.fullmatch(name):
        return True
    factors = variables.select_dtypes("category")
    unreplicated = name in factors and not factors.duplicated().any()
    return unreplicated and factors[name].nunique() > FEW_LEVELS and not names_quantity(name)


def are_labels(numbers: pd.Series, factors: pd.DataFrame) -> bool:
    """Whether a numeric variable, in a design with these other factors, only labels groups.

    Labels are whole and repeat. Then the name decides or, if it says nothing, the pattern: serial
    numbers that each have as many samples. With two values, a slope and a factor are the same.
    """
    name, sizes = str(numbers.name), numbers.value_counts()
    if not 2 < len(sizes) < len(numbers) or (numbers % 1).any():
        return False
    if _names_ids(name):
        return True
    if names_quantity(name) or not are_serial(sizes.index.to_numpy()):
        return False
    if _last_noun_in(name, _KINDS):
        return True
    if factors.columns.empty or sizes[sizes > 1].value_counts().max() < _MOSTLY * len(sizes):
        return False
    once_each = not pd.concat([numbers, factors], axis=1).duplicated().any()
    return len(sizes) > FEW_LEVELS or (once_each and numbers.min() > 0)


def are_serial(values: np.ndarray) -> bool:
    """Whether distinct numbers mostly count up by 1."""
    return len(values) < 2 or bool(np.mean(np.diff(np.sort(values)) == 1) >= _MOSTLY)


def _names_ids(name: str) -> bool:
    return names_units(name) or names_handling(name) or _words(name)[-1:] == ["id"]


def _last_noun_in(name: str, nouns: str) -> bool:
    """The last noun decides: "seq_batch" and "MouseID" are labels, and "donor_age" is not."""
    words = _words(name)
    own = [word for word in words if word not in _NUMBERING]
    return bool(own) and _among(own[-1], nouns) and not _counts_things(words)


def _counts_things(words: list[str]) -> bool:
    return len(words) > 1 and words[0] in _COUNTING


def _among(word: str, nouns: str) -> bool:
    return bool(re.fullmatch(rf"({nouns.replace(' ', '|')})(s|(?<=ch)es|(?<=\w\w)id)?", word))


def _words(name: str) -> list[str]:
    return [word.lower() for word in re.findall(r"[A-Z]?[a-z]+|[A-Z]+(?![a-z])", name)]
