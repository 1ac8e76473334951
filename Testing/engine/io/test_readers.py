import gzip
import json

import nibabel
import numpy as np
import pytest
import SimpleITK as sitk

from mpunet import InputError
from mpunet.imaging.itk import get_itk_grid, to_itk_image
from mpunet.imaging.study import Acquisition, match_label_geometry
from mpunet.imaging.volume import Volume, convert_ras_lps
from mpunet.io.nifti import write_nifti
from mpunet.io.readers import read_channels, read_scan, read_volume
from mpunet.io.writers import write_labels
from mpunet.utils.c_runtime import use_utf8_file_names

ARRAY = np.random.default_rng(0).integers(0, 999, (20, 21, 22), np.int16)
MATRIX = np.array([[0, 0.6, 0.8, 5], [0, -0.8, 0.6, -7], [3, 0, 0, 2], [0, 0, 0, 1.0]])
VOLUME = Volume(ARRAY, MATRIX)
SUFFIXES = [".nii", ".nii.gz", ".nrrd", ".mha"]


def assert_volumes_equal(actual, expected=VOLUME):
    np.testing.assert_array_equal(actual.array, expected.array)
    np.testing.assert_allclose(actual.index_to_lps, expected.index_to_lps, atol=1e-4)


def write_edited_nifti(directory, edit_header):
    path = directory / "a.nii"
    write_nifti(VOLUME, path)
    image = nibabel.load(path, mmap=False)
    header = image.header.copy()
    edit_header(header)
    nibabel.Nifti1Image(np.asarray(image.dataobj), None, header).to_filename(path)
    return path


@pytest.mark.parametrize("change_case", [str.lower, str.upper, str.title])
@pytest.mark.parametrize("suffix", SUFFIXES)
def test_suffix_is_case_insensitive(tmp_path, suffix, change_case):
    with use_utf8_file_names():
        sitk.WriteImage(to_itk_image(VOLUME), tmp_path / f"a{suffix}")
    path = (tmp_path / f"a{suffix}").rename(tmp_path / f"脑 é{change_case(suffix)}")
    assert_volumes_equal(read_volume(path))


@pytest.mark.parametrize("kept_fraction", [0, 0.01, 0.6, 0.999])
@pytest.mark.parametrize("suffix", SUFFIXES)
def test_truncated_file_is_rejected(tmp_path, suffix, kept_fraction):
    path = tmp_path / f"a{suffix}"
    with use_utf8_file_names():
        sitk.WriteImage(to_itk_image(VOLUME), path, useCompression=True)
    path.write_bytes(path.read_bytes()[: int(kept_fraction * path.stat().st_size)])
    with pytest.raises(InputError, match="truncated"):
        read_volume(path)


def test_gzip_checksum_error_is_rejected(tmp_path):
    write_nifti(VOLUME, tmp_path / "a.nii")
    content = bytearray(gzip.compress((tmp_path / "a.nii").read_bytes(), 0))
    content[5000] ^= 1
    (tmp_path / "b.nii.gz").write_bytes(content)
    with pytest.raises(InputError, match="damaged"):
        read_volume(tmp_path / "b.nii.gz")


def test_big_endian_nifti2_is_read(tmp_path):
    write_nifti(VOLUME, tmp_path / "a.nii")
    affine, header = nibabel.load(tmp_path / "a.nii").affine, nibabel.Nifti2Header(endianness=">")
    nibabel.Nifti2Image(ARRAY.T, affine, header).to_filename(tmp_path / "b.nii")
    assert_volumes_equal(read_volume(tmp_path / "b.nii"))


def test_uncompressed_sibling_is_ignored(tmp_path):
    write_nifti(VOLUME, tmp_path / "x.nii.gz")
    write_nifti(Volume(ARRAY + 1, MATRIX), tmp_path / "x.nii")
    assert_volumes_equal(read_volume(tmp_path / "x.nii.gz"))


@pytest.mark.parametrize("cleared_field", ["sform_code", "qform_code"])
def test_sform_or_qform_alone_suffices(tmp_path, cleared_field):
    path = write_edited_nifti(tmp_path, lambda header: header.__setitem__(cleared_field, 0))
    assert_volumes_equal(read_volume(path))


def test_metres_are_converted_to_millimetres(tmp_path):
    def convert_to_metres(header):
        header.set_sform(np.diag([1e-3] * 3 + [1]) @ header.get_sform())
        header.set_xyzt_units("meter")

    assert_volumes_equal(read_volume(write_edited_nifti(tmp_path, convert_to_metres)))


@pytest.mark.parametrize(
    ("edit_header", "message"),
    [
        (lambda h: (h.set_sform(None, 0), h.set_qform(None, 0)), "sform_code=0 and qform_code=0"),
        (lambda h: (h.set_sform(np.diag([1, 1, 0, 1])), h.set_qform(None, 0)), "singular"),
    ],
)
def test_invalid_geometry_is_rejected(tmp_path, edit_header, message):
    with pytest.raises(InputError, match=message):
        read_volume(write_edited_nifti(tmp_path, edit_header))


def test_shear_survives_nifti_round_trip(tmp_path):
    sheared = Volume(ARRAY, MATRIX + np.diag([0.5, 0, 0, 0]))
    write_nifti(sheared, tmp_path / "sheared.nii.gz")
    assert_volumes_equal(read_volume(tmp_path / "sheared.nii.gz"), sheared)


def test_simpleitk_reads_the_geometry_that_was_written(tmp_path):
    write_nifti(VOLUME, tmp_path / "a.nii.gz")
    with use_utf8_file_names():
        grid = get_itk_grid(sitk.ReadImage(tmp_path / "a.nii.gz"))
    np.testing.assert_allclose(grid.index_to_lps, MATRIX, atol=1e-5)


def test_oversized_scan_is_rejected_from_its_header(tmp_path):
    header = nibabel.Nifti1Header()
    header.set_data_shape((1024, 1024, 1024))
    header.set_sform(np.eye(4), 1)
    (tmp_path / "huge.nii").write_bytes(header.binaryblock + bytes(4))
    with pytest.raises(InputError, match="limit of 250 million"):
        read_volume(tmp_path / "huge.nii")


@pytest.mark.parametrize(
    ("shape", "dtype"),
    [((620, 620, 620, 2), "f8"), ((620, 620, 620), "f8"), ((500,) * 3 + (5,), "u1")],
)
def test_size_limit_counts_bytes_and_channels(tmp_path, shape, dtype):
    header = nibabel.Nifti1Header()
    header.set_data_shape(shape)
    header.set_data_dtype(dtype)
    header.set_sform(np.eye(4), 1)
    (tmp_path / "huge.nii").write_bytes(header.binaryblock + bytes(4))
    with pytest.raises(InputError, match="limit of 1 GB"):
        read_channels(tmp_path / "huge.nii")


def test_size_limit_counts_the_bytes_of_a_nrrd_file(tmp_path):
    header = "NRRD0004\ntype: double\ndimension: 3\nsizes: 620 620 620\nendian: little\n"
    (tmp_path / "huge.nrrd").write_text(f"{header}encoding: raw\n\n", newline="")
    with pytest.raises(InputError, match="limit of 1 GB"):
        read_volume(tmp_path / "huge.nrrd")


def test_scaled_nifti_is_read_as_float32(tmp_path):
    image = nibabel.Nifti1Image(ARRAY.T, np.eye(4))
    image.header.set_slope_inter(0.5, -3)
    image.to_filename(tmp_path / "a.nii")
    array = read_volume(tmp_path / "a.nii").array
    np.testing.assert_array_equal(array, (0.5 * ARRAY - 3).astype(np.float32), strict=True)


@pytest.fixture(params=[(2, 1), (1, 1), (4, 2), (1, 2)], ids=str)
def two_form_path(request, tmp_path):
    """A scan whose sform is shifted and rotated from its qform, for each pair of codes."""
    qform = convert_ras_lps(MATRIX)
    motion = np.array([[0.96, -0.28, 0, 12], [0.28, 0.96, 0, -9], [0, 0, 1, 6], [0, 0, 0, 1]])
    image = nibabel.Nifti1Image(ARRAY.T, None)
    image.set_sform(motion @ qform, request.param[0])
    image.set_qform(qform, request.param[1])
    image.to_filename(tmp_path / "t2.nii.gz")
    return tmp_path / "t2.nii.gz"


def read_itk_matrix(path):
    with use_utf8_file_names():
        return get_itk_grid(sitk.ReadImage(path)).index_to_lps


def test_scan_with_two_forms_has_the_position_that_simpleitk_reads(two_form_path):
    assert_volumes_equal(read_volume(two_form_path), Volume(ARRAY, read_itk_matrix(two_form_path)))


def test_labels_overlay_a_scan_with_two_forms_in_simpleitk_and_nibabel(two_form_path, tmp_path):
    scan, path = read_scan(two_form_path), tmp_path / "labels.nii.gz"
    write_labels(Volume((ARRAY > 500).view(np.uint8), scan.volume.index_to_lps), [], scan, path)
    np.testing.assert_allclose(read_itk_matrix(path), read_itk_matrix(two_form_path), atol=1e-4)
    expected_affine = nibabel.load(two_form_path).affine
    np.testing.assert_allclose(nibabel.load(path).affine, expected_affine, atol=1e-4)


def test_labels_with_only_the_sform_get_their_scans_grid(two_form_path):
    scan = read_scan(two_form_path)
    labels = Volume(ARRAY, convert_ras_lps(nibabel.load(two_form_path).affine))
    assert_volumes_equal(match_label_geometry(labels, scan), scan.volume)


def test_shear_is_kept_beside_its_orthogonal_qform(tmp_path):
    sheared = Volume(ARRAY, MATRIX + np.diag([0.5, 0, 0, 0]))
    image = nibabel.Nifti1Image(ARRAY.T, convert_ras_lps(sheared.index_to_lps))
    image.set_qform(image.affine, 1, update_affine=False)
    image.to_filename(tmp_path / "a.nii")
    assert_volumes_equal(read_volume(tmp_path / "a.nii"), sheared)


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_sidecar_gives_the_acquisition_in_milliseconds(tmp_path, encoding):
    write_nifti(VOLUME, tmp_path / "a.nii.gz")
    fields = {"EchoTime": "0.125", "InversionTime": "n/a", "ContrastBolusIngredient": "GADOLINIUM"}
    (tmp_path / "a.json").write_text(json.dumps(fields), encoding)
    expected = Acquisition(has_contrast_agent=True, echo_time_ms=125)
    assert read_scan(tmp_path / "a.nii.gz").acquisition == expected


@pytest.mark.parametrize("content", [b"", b"{", b"[1]", b"\xff\xfe\0"])
def test_malformed_sidecar_is_ignored(tmp_path, content):
    write_nifti(VOLUME, tmp_path / "a.nii.gz")
    (tmp_path / "a.json").write_bytes(content)
    assert read_scan(tmp_path / "a.nii.gz").acquisition is None
