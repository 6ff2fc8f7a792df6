"""Times every analysis. Usage: python benches [PART ...]; by default, all parts.

Peers are timed in the same run, where they are installed. Use a quiet machine.
"""

import argparse
import os

# One thread for the peers too.
os.environ.update(OMP_NUM_THREADS="1", OPENBLAS_NUM_THREADS="1", NUMBA_NUM_THREADS="1")

import analyses
import differential
import dispersion
import reading
import regression
import smooth
import zero_inflation

from countfit import _core

PARTS = {
    "headline": smooth.headline,
    "grid": smooth.grid,
    "fit": smooth.fitting,
    "adaptive": smooth.adaptive,
    "parallel": smooth.parallel,
    "differential": differential.run,
    "dispersion": dispersion.run,
    "regression": regression.run,
    "zeros": zero_inflation.run,
    "reading": reading.run,
    "scaling": analyses.scaling,
    "sparse": analyses.sparse,
    "interfaces": analyses.interfaces,
    "public": analyses.public,
    "pairs": analyses.pairs,
    "wide": analyses.wide,
    "interrupt": analyses.interrupt,
}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="*", metavar="PART", help=", ".join(PARTS))
    parts = parser.parse_args().parts or list(PARTS)
    if unknown := set(parts) - set(PARTS):
        parser.error(f"unknown parts {sorted(unknown)}")
    print(f"countfit {_core.__version__} on {_core.INSTRUCTION_SET}")
    for name in parts:
        table = PARTS[name]().to_string(float_format="{:,.2f}".format, na_rep="", sparsify=False)
        print(f"\n{name}: {PARTS[name].__doc__}\n{table}", flush=True)


if __name__ == "__main__":
    main()
