"""The options that settle ambiguous input."""

from dataclasses import dataclass

from countfit._base.errors import InputError
from countfit._base.ids import listing

from .lookups import Lookup

STRANDS = ("unstranded", "forward", "reverse")
_CHOICES = {"samples_in": ("rows", "columns"), "strand": STRANDS, "decimal": (".", ",")}


@dataclass(frozen=True)
class ReadingOptions:
    """See ``read_counts``."""

    samples_in: str | None = None
    layer: str | None = None
    round_counts: bool = False
    sheet: str | int | None = None
    label: str | None = None
    strand: str | None = None
    header: bool | None = None
    decimal: str | None = None
    id_column: str | None = None
    annotation_columns: tuple[str, ...] = ()
    drop_unmatched: bool = False
    match_near_ids: bool = False
    missing_as_zero: bool = False
    feature_type: str | None = None
    as_is: bool = False
    r_object: str | None = None
    tx2gene: Lookup | None = None
    taxonomy: Lookup | None = None

    def __post_init__(self) -> None:
        for name, choices in _CHOICES.items():
            if (value := getattr(self, name)) not in (None, *choices):
                raise InputError(f"{name} must be one of {listing(choices)}, not {value!r}.")

    def refuse_layer(self) -> None:
        """For input that has no layers."""
        if self.layer is not None:
            raise InputError(
                f"There is no layer {self.layer!r}: only AnnData has layers, and R's containers "
                "their assays."
            )
