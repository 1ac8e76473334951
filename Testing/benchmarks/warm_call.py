"""Prints the mean seconds from images in memory to labels. It uses only the documented API.

python -m benchmarks.warm_call MODEL CASE_DIRECTORY ...
"""

import os
import sys
import time
from pathlib import Path

if __name__ == "__main__":
    os.environ.update(THP_MEM_ALLOC_ENABLE="1", OPENBLAS_NUM_THREADS="1")  # as in Slicer's worker
    import SimpleITK as sitk

    from mpunet import Segmenter

    segmenter, seconds = Segmenter(sys.argv[1]), []
    for case in [sys.argv[2], *sys.argv[2:]]:  # the first call is not warm
        paths = {p.name.removesuffix(".nii.gz").split("_")[-1]: p for p in Path(case).iterdir()}
        images = {key: sitk.ReadImage(path) for key, path in paths.items() if key != "seg"}
        start_time = time.perf_counter()
        segmenter.segment(**images)
        seconds.append(time.perf_counter() - start_time)
    print(sum(seconds[1:]) / len(seconds[1:]))
