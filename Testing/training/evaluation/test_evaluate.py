import numpy as np
import pytest

from support import toy_data


@pytest.fixture(scope="module")
def report_directory(toy_run, tmp_path_factory, run_cli):
    directory = tmp_path_factory.mktemp("report")
    assert run_cli("evaluate", toy_run / "model", toy_run / "cases", "-o", directory) == 0
    return directory


@pytest.fixture(scope="module")
def score_rows(report_directory, read_csv_rows):
    return read_csv_rows(report_directory / "scores.csv")


def test_scores_cover_every_case_and_region(score_rows):
    assert len(score_rows) == 12 and min(float(row["dice"]) for row in score_rows) > 0.7


def test_scores_give_the_true_volume(score_rows):
    shell_ml = np.sum(toy_data.generate_case(0)[1].array == 1) * 0.008
    assert float(score_rows[0]["true_ml"]) == pytest.approx(shell_ml)


def test_report_embeds_its_images(report_directory):
    page = (report_directory / "report.html").read_text()
    assert page.count('src="data:image/png') == page.count("src=") == 7


def test_report_escapes_label_names(report_directory):
    page = (report_directory / "report.html").read_text()
    assert "Kernel &lt;b&gt;" in page and "<b>" not in page


def test_labels_of_another_model_are_rejected(toy_run, tmp_path, run_cli, capsys):
    assert run_cli("evaluate", "prostate", toy_run / "prepared", "--fold", 0, "-o", tmp_path) == 2
    assert "has the labels 1 Shell, 2 Kernel <b>, but the model" in capsys.readouterr().err


def test_lesion_columns_follow_the_original_columns(score_rows):
    assert " ".join(score_rows[0]) == (
        "case region dice hd95_mm true_ml predicted_ml volume_error_ml certainty "
        "lesion_dice lesion_hd95_mm matched_lesions missed_lesions false_lesions used_for note"
    )


def test_lesion_dice_of_a_single_lesion_is_the_whole_case_dice(score_rows):
    rows = [row for row in score_rows if row["false_lesions"] == "0"]
    assert rows and all(row["lesion_dice"] == row["dice"] for row in rows)


def test_report_has_lesion_scores_in_the_summary_and_for_each_case(report_directory):
    assert (report_directory / "report.html").read_text().count("<th>Lesion-wise Dice") == 2
