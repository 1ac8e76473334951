import csv
import dataclasses
import json
import re

import numpy as np
import pytest

from mpunet import InputError
from mpunet.analysis.labelled_case import ExtraSegment
from mpunet.anatomy.brain.atlas import load_brain_atlas
from mpunet.imaging.study import Acquisition, Scan
from mpunet.models.config import Label
from mpunet.reporting.case_report import build_report, list_report_columns
from mpunet.utils.errors import WarningRecord
from mpunet.version import __version__
from support.reports import (
    create_case,
    create_template_case,
    extract_pdf_text,
    requires_poppler,
    run_poppler,
)
from support.shapes import create_ellipsoid, create_grid, paint_labels
from support.studies import map_voxels

GLAND = paint_labels((create_ellipsoid(create_grid((3.0, 1.0, 1.0)), (50, 36, 40)), 2))
PROSTATE_CASE = create_case("prostate", {"t2": GLAND}, GLAND, psa=5.0)


@pytest.fixture(scope="module")
def glioma_report():
    """A left frontal tumour with an enhancing core of 30 x 20 mm."""
    oedema, core = (
        create_ellipsoid(load_brain_atlas().grid, diameters_mm, (30, -35, 22))
        for diameters_mm in ((36, 44, 36), (20, 30, 20))
    )
    return build_report(create_template_case(paint_labels((oedema, 2), (core, 3))))


def replace_config(case, **fields):
    config = dataclasses.replace(case.model.config, **fields)
    return dataclasses.replace(case, model=dataclasses.replace(case.model, config=config))


def test_glioma_json_has_the_location_and_the_rano_figures(glioma_report):
    document = json.loads(glioma_report.to_json())
    assert (document["side"], document["crosses_midline"]) == ("left", False)
    assert document["lobes"]["frontal"] > 0.95
    (lesion,) = document["enhancing_lesions"]
    assert (lesion["longest_axial_mm"], lesion["perpendicular_mm"]) == pytest.approx(
        (30, 20), abs=2
    )
    assert (lesion["measurable"], lesion["location"]) == (True, "left frontal")
    assert document["sum_of_products_mm2"] == lesion["product_mm2"]


@requires_poppler
def test_page_has_the_figures_as_text(glioma_report):
    text = extract_pdf_text(glioma_report.to_pdf())
    volume = f"{glioma_report.volumes_ml['Whole tumour']:.1f} mL"
    version = glioma_report.case.model.config.weights[0].sha256[:12]
    for expected in (
        "FOR RESEARCH ONLY",
        "Left frontal",
        volume,
        "T1ce, axial",
        version,
        __version__,
    ):
        assert expected in text


def test_row_has_the_models_columns(glioma_report):
    for report in (glioma_report, build_report(PROSTATE_CASE)):
        assert list(report.to_row()) == list_report_columns(report.case.model.config)


def test_undivided_tumour_has_no_rano_figures(glioma_report):
    case = glioma_report.case
    labels = map_voxels(case.labels, lambda array: (array != 0) * np.uint8(5))
    report = build_report(
        dataclasses.replace(case, labels=labels, segments=(case.model.config.undivided,))
    )
    assert (report.to_dict()["enhancing_lesions"], report.to_row()["Enhancing lesions"]) == (
        None,
        None,
    )
    assert report.to_dict()["side"] == "left"
    assert report.to_pdf().startswith(b"%PDF")


@requires_poppler
def test_empty_labels_give_a_report_with_zero_volumes(glioma_report):
    for case in (glioma_report.case, PROSTATE_CASE):
        report = build_report(
            dataclasses.replace(case, labels=map_voxels(case.labels, np.zeros_like))
        )
        assert set(report.volumes_ml.values()) == {0}
        assert report.to_dict().get("side") is None
        assert "0.0 mL" in extract_pdf_text(report.to_pdf())


@requires_poppler
def test_model_without_an_anatomy_gets_volumes_and_images():
    report = build_report(replace_config(PROSTATE_CASE, report="volumes"))
    assert report.to_row() == {}
    text = extract_pdf_text(report.to_pdf())
    assert "T2, sagittal" in text and "PI-RADS" not in text
    assert f"Transition zone {GLAND.nonzero_ml:.1f} mL" in text


def test_lesions_outside_the_brain_are_not_located():
    document = build_report(replace_config(PROSTATE_CASE, report="lesions")).to_dict()
    assert "side" not in document
    assert (document["lesion_count"], document["lesions"][0]["location"]) == (1, None)


@requires_poppler
@pytest.mark.parametrize(
    ("origin", "edited", "expected"),
    [
        ("automatic", False, "Labels automatic"),
        ("edited", True, "Labels semi-automatic"),
        ("unknown", None, "Labels of unknown origin"),
    ],
)
def test_origin_of_the_labels_is_stated(origin, edited, expected):
    report = build_report(dataclasses.replace(PROSTATE_CASE, origin=origin))
    assert report.to_dict()["edited"] is edited
    assert expected in extract_pdf_text(report.to_pdf())


@requires_poppler
def test_sources_and_descriptions_do_not_name_the_patient():
    scan = Scan(
        "C:\\Roe Jane\\t2 (1).nii", GLAND, acquisition=Acquisition(description="t2_tse Roe")
    )
    warning = WarningRecord("test", f"{scan.source} is odd: replace {scan.source}.")
    report = build_report(
        dataclasses.replace(PROSTATE_CASE, study={"t2": scan}, warnings=(warning,))
    )
    for text in (report.to_json(), extract_pdf_text(report.to_pdf())):
        assert "The T2 scan is odd: replace the T2 scan." in text
        assert "t2_tse" in text and "Roe" not in text


@pytest.mark.parametrize("code", ["doubtful_choice", "unreadable_scan", "dropped_sequence"])
def test_warning_about_an_unused_file_does_not_name_it(code):
    warning = WarningRecord(code, "Roe/adc.nii is odd.", {"sequence": "adc"})
    text = build_report(dataclasses.replace(PROSTATE_CASE, warnings=(warning,))).to_json()
    assert code in text and "ADC" in text and "Roe" not in text


def test_dropped_sequence_keeps_its_reason():
    warning = WarningRecord("dropped_sequence", "Roe/adc.nii is odd.", {"sequence": "adc"})
    dropped_scans = {"adc": Scan("Roe/adc.nii", GLAND)}
    case = dataclasses.replace(PROSTATE_CASE, warnings=(warning,), dropped_scans=dropped_scans)
    assert build_report(case).to_dict()["warnings"][0]["message"] == "The ADC scan is odd."


@requires_poppler
def test_long_content_stays_on_one_page():
    warnings = tuple(
        WarningRecord("test", f"Warning number {i}." + " word" * 40) for i in range(25)
    )
    extra = ExtraSegment(Label(9, "Очаг " * 40, (1, 2, 3)), GLAND)
    case = dataclasses.replace(PROSTATE_CASE, warnings=warnings, extra_segments=(extra,) * 40)
    pdf = build_report(case, patient="山田 太郎").to_pdf()
    assert re.search(rb"Pages: +1\s", run_poppler(pdf, "pdfinfo", "-"))
    text = extract_pdf_text(pdf)  # without any text beyond the page's edges
    assert all(part in text for part in ("山田 太郎", "number 24.", "no medical device"))


def test_patient_from_the_header_needs_dicom():
    with pytest.raises(InputError, match="no DICOM header"):
        build_report(PROSTATE_CASE, patient=True)


def test_csv_has_one_row_of_measurements(tmp_path):
    build_report(PROSTATE_CASE).save(tmp_path / "Report.CSV")
    (row,) = csv.DictReader((tmp_path / "Report.CSV").read_text("utf-8-sig").splitlines())
    assert float(row["PSA density (ng/mL/mL)"]) == pytest.approx(5 / GLAND.nonzero_ml, abs=1e-4)


def test_save_replaces_its_own_report_but_no_other_file(tmp_path):
    report, path = build_report(PROSTATE_CASE), tmp_path / "report.json"
    report.save(path)
    report.save(path)
    path.write_text("notes")
    with pytest.raises(InputError, match="--overwrite"):
        report.save(path)
    assert path.read_text() == "notes"
