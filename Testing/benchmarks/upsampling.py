"""Copies of the benchmarks' inputs with more voxels: one case of each kind."""

import numpy as np

from benchmarks.common import (
    DICOM_STUDY,
    RAW_HEAD,
    find_label_file,
    find_scan_files,
    list_test_cases,
)
from mpunet.imaging.resampling import resample_labels, resample_volume
from mpunet.imaging.volume import Volume
from mpunet.io.discovery import read_study
from mpunet.io.nifti import write_nifti
from mpunet.io.readers import read_volume
from mpunet.models.registry import find_model
from support.studies import write_dicom_series

COPY_COUNT = 4  # prepare needs one case for each fold

# A DICOM Segmentation copies these from its source series.
_SEG_SOURCE_ATTRIBUTES = dict.fromkeys(
    ["PatientBirthDate", "PatientSex", "AccessionNumber", "StudyID", "StudyDate", "StudyTime"], ""
)


def upsample_inputs(options, output_directory):
    """Write copies with `options.voxels` times the voxels, and make `options` refer to them."""
    factor = float(options.voxels)
    for model_name in ("brain", "prostate"):
        case = list_test_cases(options, model_name)[0]
        labels = read_volume(find_label_file(case))
        for index in range(COPY_COUNT):
            # Identical scans would count as one patient.
            copy_factor = factor + index / 10
            directory = output_directory / model_name / f"test/{index}"
            _write_upsampled_case(case, directory, copy_factor)
            grid = _upsample_grid(labels.grid, copy_factor)
            upsampled = Volume(resample_labels(labels, grid), grid.index_to_lps)
            write_nifti(upsampled, directory / "case_seg.nii.gz")
    if source := options.data_directory:
        _write_upsampled_case(source / RAW_HEAD, output_directory / RAW_HEAD, factor)
        study = read_study(source / DICOM_STUDY, {}, [], find_model("prostate").config)
        for key, scan in study.items():
            volume, directory = (
                _upsample_volume(scan.volume, factor),
                output_directory / DICOM_STUDY,
            )
            write_dicom_series(volume, directory / key, key, **_SEG_SOURCE_ATTRIBUTES)
        options.data_directory = output_directory
    options.cases = output_directory


def _write_upsampled_case(case, output_directory, factor):
    output_directory.mkdir(parents=True)
    for key, path in find_scan_files(case).items():
        volume = _upsample_volume(read_volume(path), factor)
        write_nifti(volume, output_directory / f"case_{key}.nii.gz")


def _upsample_grid(grid, factor):
    return grid.get_covering_grid(grid.spacing_mm / factor ** (1 / 3))


def _upsample_volume(volume, factor):
    grid = _upsample_grid(volume.grid, factor)
    return Volume(resample_volume(volume, grid).astype(np.int16), grid.index_to_lps)
