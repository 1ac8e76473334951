"""Running `mpunet batch` with an untrained model of a few weights, and reading its outputs."""

import csv
import shutil
from pathlib import Path

import numpy as np

from mpunet.cli.main import main
from mpunet.imaging.volume import Volume
from mpunet.io.nifti import write_nifti
from mpunet.io.readers import read_volume

# The model takes t2 and optionally adc. Releases wrote the rest: never regenerate any of it.
STORED_DIRECTORY = Path(__file__).parents[1] / "engine/cli/batch/stored"
WHOLE_COLUMN = "Whole (mL)"


def generate_volume(seed):
    """Return 1 mm voxels of noise, which the model labels differently for each `seed`."""
    array = np.random.default_rng(seed).integers(1, 99, (8, 8, 8), np.int16)
    return Volume(array, np.eye(4)[[2, 1, 0, 3]])  # axial, so DICOM keeps the slice order


def write_case(directory, seed):
    directory.mkdir(parents=True, exist_ok=True)
    write_nifti(generate_volume(seed), directory / "t2.nii.gz")


def correct_labels(path, voxel_count=100):
    """Replace the NIfTI labels at `path` with `voxel_count` voxels of value 1."""
    labels = read_volume(path)
    array = np.zeros(labels.array.size, np.uint8)
    array[:voxel_count] = 1
    write_nifti(Volume(array.reshape(labels.array.shape), labels.index_to_lps), path)


def read_table(path):
    with path.open(encoding="utf-8-sig", newline="") as file:
        return list(csv.DictReader(file))


class Batch:
    """A copy of the model, a root and an output directory, all below `directory`."""

    def __init__(self, directory):
        self.model = shutil.copytree(STORED_DIRECTORY / "model", directory / "model")
        self.root, self.output = directory / "root", directory / "output"

    def build_arguments(self, *options):
        return list(map(str, ["batch", self.model, self.root, "-o", self.output, *options]))

    def run(self, *options):
        """Return the exit status."""
        return main(self.build_arguments(*options))

    def read_rows(self, name="volumes.csv"):
        return {row["case"]: row for row in read_table(self.output / name)}

    def read_files(self, pattern="*"):
        """Return the content of the output files that match `pattern`, by relative path."""
        paths = filter(Path.is_file, self.output.rglob(pattern))
        return {path.relative_to(self.output).as_posix(): path.read_bytes() for path in paths}

    def find_identifying_files(self, *words):
        """Return the output files whose path or content has one of `words`, in any letter case."""
        return [
            name
            for name, content in self.read_files().items()
            if any(word in f"{name} {content.decode(errors='ignore')}".lower() for word in words)
        ]
