import pytest

from mpunet.io.readers import read_volume
from support.studies import write_dicom_series

SERIES_DESCRIPTIONS = {"t1": "AX T1", "t1ce": "AX T1 +C", "t2": "AX T2", "flair": "AX T2 FLAIR"}


@pytest.fixture(scope="module", params=["synthetic", "real"])
def brain_volumes(request):
    """An aligned, skull-stripped glioma study, by sequence key."""
    if request.param == "synthetic":
        return request.getfixturevalue("phantom")[0]
    paths = request.getfixturevalue("glioma_files")
    return {key: read_volume(path) for key, path in paths.items() if key != "seg"}


@pytest.fixture(scope="session")
def phantom_dicom_directory(phantom, tmp_path_factory):
    """The phantom's four series, with their files mixed in one directory."""
    directory = tmp_path_factory.mktemp("dicom")
    for key, description in SERIES_DESCRIPTIONS.items():
        write_dicom_series(phantom[0][key], directory, description)
    return directory
