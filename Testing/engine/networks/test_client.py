import dataclasses
import subprocess
import sys

import numpy as np
import psutil
import pytest

from mpunet import InputError
from mpunet.io.readers import read_volume
from mpunet.models.registry import find_model
from mpunet.networks.client import RemotePredictor, open_predictor, use_network_process
from support.studies import build_sequence_options

CHANNELS = np.random.default_rng(0).normal(size=(2, 8, 40, 40)).astype(np.float32)


def find_server():
    children = psutil.Process().children()
    (server,) = (
        child
        for child in children
        if child.status() != psutil.STATUS_ZOMBIE and "mpunet.networks.server" in child.cmdline()
    )
    return server


def test_remote_predictor_equals_a_local_one_and_survives_errors(monkeypatch, tmp_path):
    model = find_model("prostate")
    local = open_predictor(model, "cpu")
    monkeypatch.setenv("ONEDNN_VERBOSE", "1")  # prints to the child's standard output
    with use_network_process():
        remote = open_predictor(model, "cpu")
        with pytest.raises(InputError, match="missing or damaged"):
            open_predictor(dataclasses.replace(model, directory=tmp_path), "cpu")
        with pytest.raises(RuntimeError) as error:
            remote.predict(CHANNELS[:1])
        actual, server = remote.predict(CHANNELS), find_server()
    expected = local.predict(CHANNELS)
    assert isinstance(remote, RemotePredictor)
    assert (actual.box, remote.device_name) == (expected.box, local.device_name)
    np.testing.assert_allclose(actual.probabilities, expected.probabilities, atol=1e-5)
    assert "predictor.py" in error.value.__notes__[0]
    assert not server.is_running()


def test_killed_server_is_reported():
    with use_network_process():
        remote = open_predictor(find_model("prostate"), "cpu")
        find_server().kill()
        with pytest.raises(InputError, match="PyTorch's process ended with status"):
            remote.predict(CHANNELS)


def test_server_ends_quietly_without_its_client():
    command = [sys.executable, "-m", "mpunet.networks.server"]
    process = subprocess.run(command, input=b"", capture_output=True, timeout=120)
    # Beside NumPy 2, importing torch 2.2 prints a warning of its own.
    torch_import = subprocess.run([sys.executable, "-c", "import torch"], capture_output=True)
    assert (process.returncode, process.stdout) == (0, b"")
    assert process.stderr.splitlines()[-1:] == torch_import.stderr.splitlines()[-1:]


def segment_without_torch(model_name, paths, output_path):
    """To SciPy, this also resembles a torch that another thread is still importing."""
    script = (
        "import sys; sys.modules['torch'] = None\n"
        "from mpunet.cli.main import run_and_exit; run_and_exit()"
    )
    options = [*build_sequence_options(paths), "-o", output_path]
    subprocess.run([sys.executable, "-c", script, "segment", model_name, *options], check=True)
    return read_volume(output_path).array


def test_command_gives_the_apis_brain_labels(phantom_files, phantom_result, tmp_path):
    labels = segment_without_torch("brain", phantom_files, tmp_path / "labels.nii.gz")
    np.testing.assert_array_equal(labels, phantom_result.labels.array)


def test_command_gives_the_apis_prostate_labels(prostate_files, prostate_segmenter, tmp_path):
    paths = {key: prostate_files[key] for key in ("t2", "adc")}
    labels = segment_without_torch("prostate", paths, tmp_path / "labels.nii.gz")
    np.testing.assert_array_equal(labels, prostate_segmenter.segment(**paths).labels.array)
