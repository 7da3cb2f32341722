"""What builds the fit finds.

    .venv/bin/python benchmarks/weight.py FOLDER...

Each folder holds photos: of many people, for the spread of builds, or of one, for the fit's noise.
"""

from __future__ import annotations

import argparse
from pathlib import Path

import numpy as np

from geometry import NETWORKS, read

# isort: split
from diffbody_ops.body.measure import measure
from diffbody_ops.fitting.fit import fit_body
from diffbody_ops.fitting.priors import SLIM_BMI


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folders", type=Path, nargs="+")
    for folder in parser.parse_args().folders:
        bodies = (fit_body(read(path), NETWORKS) for path in sorted(folder.glob("*.jpg")))
        found = [measure(body.model, body.shape) for body in bodies]
        bmis, kgs = np.array([(one.bmi, one.weight_kg) for one in found]).T
        print(
            f"{folder.name}: {len(bmis)} photos, BMI {np.round(np.sort(bmis), 1)}; "
            f"{np.mean((bmis >= 18.3) & (bmis <= 28)):.0%} from 18.3 to 28, "
            f"{np.mean(bmis < SLIM_BMI):.0%} held up by the prior; "
            f"the weight varies by {kgs.std(ddof=1) / kgs.mean():.1%}",
            flush=True,
        )


if __name__ == "__main__":
    main()
