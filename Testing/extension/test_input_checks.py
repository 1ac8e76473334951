"""Dropped sequences, overridden checks and the evidence of DICOM headers."""

import pytest

from mpunet import InputError, OverridableInputError
from support.panels import (
    click_and_wait,
    open_panel,
    read_table,
    run_segmentation,
    select_item,
)
from support.scenes import add_dicom_volume, add_volume


def test_different_patients_in_dicom_headers_raise(host, logic, phantom, tmp_path):
    nodes = {
        key: add_dicom_volume(host, phantom[0][key], tmp_path / key, key, PatientID=key)
        for key in ("t2", "flair")
    }
    with pytest.raises(InputError, match="different patients"):
        logic.segment("brain", **nodes)


@pytest.fixture(scope="class")
def ct_nodes(host, phantom, tmp_path_factory):
    """The phantom, with a FLAIR whose DICOM header alone says that it is a CT."""
    nodes = {key: add_volume(phantom[0][key], key) for key in ("t1", "t1ce", "t2")}
    directory = tmp_path_factory.mktemp("ct")
    flair = add_dicom_volume(host, phantom[0]["flair"], directory, "Roe flair", Modality="CT")
    return nodes | {"flair": flair}


def test_console_refusal_is_overridable(logic, ct_nodes):
    with pytest.raises(OverridableInputError, match="'Roe flair' is a CT scan"):
        logic.segment("brain", t1ce=ct_nodes["t1ce"], flair=ct_nodes["flair"])


@pytest.fixture(scope="class")
def panel(host, ct_nodes):
    return open_panel(host)


class TestFailedCheck:
    def test_dropped_sequence_is_shown_stored_and_reported(self, host, panel, tmp_path):
        run_segmentation(host, panel)
        node = panel.results.node
        assert "FLAIR was left out" in panel.ui.warningLabel.text
        assert list(panel.logic.get_dropped_sequences(node)) == ["flair"]
        assert list(panel.logic.get_aligned_volumes(node)) == ["t1", "t1ce", "t2"]
        panel.logic.save_report(node, tmp_path / "report.json")
        report = (tmp_path / "report.json").read_text(encoding="utf-8")
        assert "FLAIR was left out" in report and "Roe" not in report
        assert panel.ui.overrideButton.visible

    def test_other_inputs_withdraw_the_override(self, panel):
        select_item(panel.inputs.selectors["t2"], "None")
        assert not panel.ui.overrideButton.visible

    def test_button_overrides_refusal_and_result_records_it(self, host, panel):
        select_item(panel.inputs.selectors["t2"], "None")
        run_segmentation(host, panel)
        assert "is a CT scan" in panel.ui.errorLabel.text
        click_and_wait(host, panel, panel.ui.overrideButton)
        read_table(host, panel)
        assert "This check was overridden" in panel.ui.warningLabel.text
        assert "flair" in panel.logic.get_aligned_volumes(panel.results.node)
        assert not panel.ui.overrideButton.visible and not panel.ui.errorLabel.visible
