import pytest


@pytest.mark.parametrize("option", ["--steps", "--minutes"])
def test_zero_length_is_rejected(toy_run, tmp_path, run_cli, capsys, option):
    assert run_cli("train", toy_run / "prepared", "-o", tmp_path, option, 0) == 2
    assert capsys.readouterr().err.startswith(f"{option} must be positive, got 0")


def test_fold_out_of_range_is_rejected(toy_run, tmp_path, run_cli, capsys):
    assert run_cli("train", toy_run / "prepared", "-o", tmp_path, "--fold", 2) == 2
    assert "no fold 2: provide 0 to 1" in capsys.readouterr().err
