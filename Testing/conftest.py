"""Fixtures for all tests. Real scans come from the directory that MPUNET_DATA names, if any."""

import os
import subprocess
import sys
from pathlib import Path

import pytest

from mpunet.imaging.phantom import generate_head_phantom
from mpunet.io.nifti import write_nifti

ROOT = Path(__file__).parents[1]

# The processes that tests start must run this checkout too.
os.environ["PYTHONPATH"] = os.pathsep.join(
    str(ROOT / name) for name in ("MPUNetSegmentation", "Training", "Testing")
)


@pytest.fixture(scope="session")
def data_directory():
    if not os.environ.get("MPUNET_DATA"):
        pytest.skip("MPUNET_DATA names no directory of real scans")
    return Path(os.environ["MPUNET_DATA"]).resolve()


@pytest.fixture(scope="session")
def unpack_case(data_directory, tmp_path_factory):
    """Unpacks a case such as "brain/train/NAME", and returns its paths by sequence key."""
    directory = tmp_path_factory.mktemp("real")

    def unpack(name):
        subprocess.run([sys.executable, data_directory / "unpack.py", directory, name], check=True)
        paths = (directory / name).iterdir()
        return {path.name.removesuffix(".nii.gz").split("_")[-1]: path for path in paths}

    return unpack


@pytest.fixture(scope="session")
def glioma_files(unpack_case):
    return unpack_case("brain/train/Brats18_CBICA_AOZ_1")


@pytest.fixture(scope="session")
def prostate_files(unpack_case):
    return unpack_case("prostate/train/ProstateX-0000")


@pytest.fixture(scope="session")
def phantom():
    """The phantom's volumes by sequence key, and its ground-truth labels."""
    return generate_head_phantom()


@pytest.fixture(scope="session")
def phantom_files(phantom, tmp_path_factory):
    directory = tmp_path_factory.mktemp("phantom")
    paths = {key: directory / f"{key}.nii.gz" for key in phantom[0]}
    for key, path in paths.items():
        write_nifti(phantom[0][key], path)
    return paths


@pytest.fixture(scope="session")
def brain_segmenter():
    from mpunet import Segmenter

    return Segmenter("brain")


@pytest.fixture(scope="session")
def prostate_segmenter():
    from mpunet import Segmenter

    return Segmenter("prostate")


@pytest.fixture(scope="session")
def phantom_result(brain_segmenter, phantom_files):
    return brain_segmenter.segment(**phantom_files)


@pytest.fixture(scope="session")
def toy_run(tmp_path_factory):
    """A three-sequence data set with new label names, prepared, trained and exported."""
    from mpunet_training.cli.main import main
    from support import toy_data

    directory = tmp_path_factory.mktemp("toy")
    toy_data.write_plain_dataset(directory / "cases")
    recipe = toy_data.write_recipe(directory, steps=120)
    for command in (
        ["prepare", directory / "cases", "-o", directory / "prepared", "--recipe", recipe],
        ["train", directory / "prepared", "-o", directory / "run"],
        ["export", directory / "run", "-o", directory / "model"],
    ):
        assert main(list(map(str, command))) == 0
    return directory
