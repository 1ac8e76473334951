"""Names within the Windows code page 1252, and outside it. See docs/windows.md."""

import locale
import shutil

import numpy as np
import pydicom
import pytest

from mpunet.imaging.study import Scan
from mpunet.imaging.volume import Volume
from mpunet.io.dicom.series import find_series
from mpunet.io.readers import read_header, read_volume
from mpunet.io.writers import write_labels
from mpunet.models.config import Label
from mpunet.models.registry import BUNDLED_DIRECTORY, find_model
from mpunet.networks.weights import load_networks, save_weights
from mpunet.reporting.csv import write_csv
from mpunet.reporting.export import export_case
from mpunet.reporting.html import write_page
from mpunet.utils.parallel import map_in_threads
from support.exports import create_case
from support.studies import write_dicom_series

ARRAY = np.random.default_rng(0).integers(0, 2, (20, 21, 22), np.uint8)
VOLUME = Volume(ARRAY, np.eye(4)[:, [2, 1, 0, 3]])
SEGMENTS = [Label(1, "Ödem", (255, 0, 0))]
DETACHED_HEADERS = {
    ".nhdr": "NRRD0004\ntype: uint8\ndimension: 3\nsizes: 22 21 20\nencoding: raw\ndata file: {}\n",
    ".mhd": "NDims = 3\nDimSize = 22 21 20\nElementType = MET_UCHAR\nElementDataFile = {}\n",
}


@pytest.fixture(params=["José/Müller", "患者/Łukasz И 𠮷"], ids=["ansi", "unicode"])
def stem(request, tmp_path):
    """A path without a suffix, in an empty directory."""
    path = tmp_path / request.param
    path.parent.mkdir()
    return path


def save_labels(path):
    write_labels(VOLUME, SEGMENTS, Scan("<t2>", VOLUME), path)
    return path


@pytest.mark.parametrize("suffix", [".seg.nrrd", ".nrrd", ".mha", ".nii", ".nii.gz"])
def test_labels_survive_round_trip(stem, suffix):
    path = save_labels(stem.with_suffix(suffix))
    np.testing.assert_array_equal(read_volume(path).array, ARRAY)


@pytest.mark.parametrize("suffix", [".seg.nrrd", ".mha"])
def test_saving_creates_only_the_output_file(stem, suffix, tmp_path):
    path = save_labels(stem.with_suffix(suffix))
    assert set(tmp_path.rglob("*")) == {path.parent, path}


def test_segment_name_survives_round_trip(stem):
    path = save_labels(stem.with_suffix(".seg.nrrd"))
    assert read_header(path).metadata["Segment0_Name"] == "Ödem"


@pytest.mark.parametrize("suffix", DETACHED_HEADERS)
def test_detached_header_finds_its_data_file(stem, suffix):
    stem.with_suffix(".raw").write_bytes(ARRAY.tobytes())
    header = DETACHED_HEADERS[suffix].format(f"{stem.name}.raw")
    stem.with_suffix(suffix).write_bytes(header.encode())
    np.testing.assert_array_equal(read_volume(stem.with_suffix(suffix)).array, ARRAY)


def test_files_are_read_concurrently(stem):
    path = save_labels(stem.with_suffix(".nrrd"))
    volumes = map_in_threads(lambda _: read_volume(path), list(map(str, range(16))))
    assert all(np.array_equal(volume.array, ARRAY) for volume in volumes.values())


def test_process_locale_is_unchanged(stem):
    expected = locale.setlocale(locale.LC_ALL)
    read_volume(save_labels(stem.with_suffix(".nrrd")))
    assert locale.setlocale(locale.LC_ALL) == expected


@pytest.fixture
def dicom_scan(stem):
    write_dicom_series(VOLUME, stem, "T2")
    paths = [path.rename(stem / f"{stem.name}{path.name}") for path in list(stem.iterdir())]
    return find_series(paths)[0].read_scan()


def test_dicom_series_is_read(dicom_scan):
    np.testing.assert_array_equal(dicom_scan.volume.array, ARRAY)


def test_dicom_seg_is_written(dicom_scan, stem):
    export_case(create_case(VOLUME, dicom_scan), stem.with_suffix(".dcm"))
    assert pydicom.dcmread(stem.with_suffix(".dcm")).pixel_array.sum() == ARRAY.sum()


def test_weights_are_loaded_and_saved(stem):
    shutil.copytree(BUNDLED_DIRECTORY / "prostate", stem)
    (network,) = load_networks(find_model(stem))
    save_weights(network.state_dict(), stem / "copy.safetensors")
    assert (stem / "copy.safetensors").stat().st_size > 0


def test_csv_is_written_as_utf8(stem):
    write_csv(stem.with_suffix(".csv"), ["case"], [[stem.name]])
    assert stem.with_suffix(".csv").read_text("utf-8-sig") == f"case\n{stem.name}\n"


def test_html_is_written_as_utf8(stem):
    write_page(stem.with_suffix(".html"), stem.name, [])
    assert f"<h1>{stem.name}</h1>" in stem.with_suffix(".html").read_text("utf-8")
