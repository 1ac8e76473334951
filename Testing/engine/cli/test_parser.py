import json
import subprocess
import sys
from pathlib import Path

import pytest

from mpunet.cli.parser import parse_arguments
from mpunet.models.registry import find_model


@pytest.fixture
def custom_model(tmp_path):
    """The path of a model with the sequences t2 and dwi_b800."""
    document = json.dumps(find_model("prostate").document).replace('"adc"', '"dwi_b800"')
    (tmp_path / "model.json").write_text(document)
    return str(tmp_path)


@pytest.mark.parametrize(
    "command_line",
    [
        "MODEL study --dwi_b800 a --t2 b -o out.nii",
        "--dwi_b800 a -o out.nii MODEL --t2 b study",
        "--any-examination --dwi_b800=a MODEL --t2=b --output out.nii study",
    ],
)
def test_custom_sequence_options_parse_in_any_position(custom_model, command_line):
    tokens = [custom_model if token == "MODEL" else token for token in command_line.split()]
    options = parse_arguments(["segment", *tokens])
    assert (options.model, options.study) == (custom_model, Path("study"))
    assert options.sources == {"dwi_b800": Path("a"), "t2": Path("b")}


@pytest.mark.parametrize("tokens", [["--dwi", "a"], ["--verbose"], ["--no-such-option"]])
def test_unknown_option_is_a_usage_error(tokens, capsys):
    with pytest.raises(SystemExit, match="2"):
        parse_arguments(["segment", "brain", *tokens, "-o", "out.nii"])
    assert f"unrecognised arguments: {tokens[0]}" in capsys.readouterr().err


def test_help_lists_a_custom_models_sequences(custom_model, capsys):
    with pytest.raises(SystemExit, match="0"):
        parse_arguments(["segment", custom_model, "--help"])
    assert "--dwi_b800" in capsys.readouterr().out


def test_help_does_not_import_torch():
    script = "import sys; sys.modules['torch'] = None; import mpunet.__main__"
    command = [sys.executable, "-c", script, "segment", "-h"]
    assert "--flair" in subprocess.run(command, capture_output=True, text=True, check=True).stdout


def test_option_yields_to_a_sequence_of_its_name(tmp_path):
    document = json.dumps(find_model("prostate").document).replace('"adc"', '"overwrite"')
    (tmp_path / "model.json").write_text(document)
    options = parse_arguments(["segment", "--overwrite", "a", str(tmp_path), "-o", "out.nii"])
    assert (options.sources, options.overwrite) == ({"overwrite": Path("a")}, False)
