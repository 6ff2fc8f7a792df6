from .report import notebook_view, page
from .saving import save
from .saving.anndata import annotate

__all__ = ["annotate", "notebook_view", "page", "save"]
