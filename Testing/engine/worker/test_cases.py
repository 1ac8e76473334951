import json

import numpy as np

from mpunet.imaging.study import DicomStudyId
from mpunet.imaging.volume import Volume
from mpunet.worker import cases, protocol
from support.studies import write_dicom_series

VOLUME = Volume(np.ones((4, 4, 4), np.int16), np.eye(4))


def pop_scan(directory, *files):
    protocol.write_volume(directory, "t2", VOLUME)
    return cases.pop_study(directory, {"t2": protocol.ScanInfo("T2", tuple(map(str, files)))})["t2"]


def test_dicom_header_gives_acquisition_and_study(tmp_path):
    write_dicom_series(VOLUME, tmp_path / "series", "T2", EchoTime=95)
    scan = pop_scan(tmp_path, *(tmp_path / "series").iterdir())
    assert scan.acquisition.echo_time_ms == 95
    assert scan.dicom_study_id == DicomStudyId("P1", "1.2.3")


def test_sidecar_gives_acquisition(tmp_path):
    (tmp_path / "t2.nii.gz").touch()
    (tmp_path / "t2.json").write_text(json.dumps({"EchoTime": 0.095}))
    assert pop_scan(tmp_path, tmp_path / "t2.nii.gz").acquisition.echo_time_ms == 95


def test_deleted_file_gives_no_evidence(tmp_path):
    scan = pop_scan(tmp_path, tmp_path / "deleted.dcm")
    assert scan.acquisition is None and scan.dicom_study_id is None
