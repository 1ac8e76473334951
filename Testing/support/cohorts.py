"""One cohort of three patients and four visits, as a PACS export and as a BIDS data set.

The first patient has two visits, and the second a T2 that was repeated. Every visit has a
localiser, and in DICOM a structured report.
"""

import datetime
import functools
import json
from dataclasses import dataclass

import numpy as np
from pydicom import uid

from mpunet.imaging.phantom import generate_head_phantom
from mpunet.imaging.volume import Volume
from mpunet.io.nifti import write_nifti
from support.dicom_files import create_instance, create_slices, write_instances

# Subject, session, PatientName and date.
_VISITS = (
    ("01", "1", "Musterfrau^Erika", datetime.date(2024, 1, 10)),
    ("01", "2", "Musterfrau^Erika", datetime.date(2024, 4, 19)),
    ("02", "1", "Müstermann^Jörg", datetime.date(2024, 2, 5)),
    ("03", "1", "Roe^Richard", datetime.date(2023, 11, 30)),
)
_REPEATED_T2_SUBJECT = "02"


@dataclass(frozen=True)
class ExpectedCase:
    bids_name: str
    patient_id: str
    patient_name: str
    study_uid: str
    date: datetime.date
    volumes: dict  # those that should be chosen, by sequence key


@functools.cache
def generate_visit_volumes(index):
    """Return a head phantom with 3 mm slices, which differs for each `index`."""
    volumes = generate_head_phantom(seed=index)[0]
    return {
        key: Volume(volume.array[::2], volume.index_to_lps @ np.diag([2, 1, 1, 1]))
        for key, volume in volumes.items()
    }


def write_dicom_cohort(directory, create_volumes=generate_visit_volumes):
    """Write every file into `directory`, in random order, and return the expected cases."""
    cases, datasets = _create_cases(create_volumes), []
    for case in cases:
        study = {
            "SpecificCharacterSet": "ISO_IR 100",
            "PatientID": case.patient_id,
            "PatientName": case.patient_name,
            "StudyInstanceUID": case.study_uid,
            "StudyDate": f"{case.date:%Y%m%d}",
        }
        for number, (description, _, volume) in enumerate(_list_series(case), 1):
            series = {"SeriesNumber": number, "SeriesTime": f"10{number:02}00"}
            datasets += create_slices(volume, description, **study, **series)
        report = {"SOPClassUID": uid.BasicTextSRStorage, "Modality": "SR", "SeriesNumber": 99}
        datasets.append(create_instance(**study, **report, SeriesInstanceUID=uid.generate_uid()))
    order = np.random.default_rng(0).permutation(len(datasets))
    write_instances([datasets[index] for index in order], directory)
    return cases


def write_bids_cohort(directory, create_volumes=generate_visit_volumes):
    """Write the data set, with code/ and derivatives/, and return the expected cases."""
    cases = _create_cases(create_volumes)
    for name in ("code", "derivatives/registered/sub-01/anat"):
        (directory / name).mkdir(parents=True)
    (directory / "code/convert.py").write_text("# converts the scans\n")
    write_nifti(cases[0].volumes["t2"], directory / name / "sub-01_T2w.nii.gz")
    description = {"Name": "Gliomas", "BIDSVersion": "1.10.0"}
    (directory / "dataset_description.json").write_text(json.dumps(description))
    for case in cases:
        subject, session = case.bids_name.split("_")
        anat_directory = directory / subject / session / "anat"
        anat_directory.mkdir(parents=True)
        for number, (description, ending, volume) in enumerate(_list_series(case), 1):
            stem = f"{case.bids_name}_{ending}"
            write_nifti(volume, anat_directory / f"{stem}.nii.gz")
            sidecar = {"SeriesDescription": description, "SeriesNumber": number}
            (anat_directory / f"{stem}.json").write_text(json.dumps(sidecar))
        table_path = directory / subject / f"{subject}_sessions.tsv"
        table = table_path.read_text() if table_path.exists() else "session_id\tacq_time\n"
        table_path.write_text(f"{table}{session}\t{case.date}T10:00:00\n")
    return cases


def _create_cases(create_volumes):
    return [
        ExpectedCase(
            f"sub-{subject}_ses-{session}",
            f"MRN7{subject}",
            name,
            f"1.2.826.0.1.{int(subject)}.{session}",
            date,
            create_volumes(index),
        )
        for index, (subject, session, name, date) in enumerate(_VISITS)
    ]


def _list_series(case):
    """Return each series' description, BIDS ending and volume, in the order of acquisition."""
    volumes = case.volumes
    t2 = volumes["t2"]
    t2_series = [("AX T2", "T2w", t2)]
    if case.bids_name.startswith(f"sub-{_REPEATED_T2_SUBJECT}"):
        ghosted = Volume(t2.array // 2 + np.roll(t2.array, 7, axis=1) // 2, t2.index_to_lps)
        t2_series = [("AX T2", "run-1_T2w", ghosted), ("AX T2", "run-2_T2w", t2)]
    return [
        ("T1 localizer", "acq-localizer_T1w", Volume(t2.array[:3], t2.index_to_lps)),
        ("AX T1", "T1w", volumes["t1"]),
        *t2_series,
        ("AX T2 FLAIR", "FLAIR", volumes["flair"]),
        ("AX T1 +C", "ce-gad_T1w", volumes["t1ce"]),
    ]
