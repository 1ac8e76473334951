import json
import shutil
import signal
import socket
import subprocess
import sys

import numpy as np
import pytest
import torch

from mpunet_training.data.cache import get_array_path, open_prepared_dataset
from mpunet_training.training.checkpoints import load_checkpoint
from support import toy_data

# Trains without SimpleITK, and is killed halfway through writing its third checkpoint.
KILLED_TRAINER_SCRIPT = """
import os, signal, sys, torch
sys.modules["SimpleITK"] = None
from mpunet_training.cli.main import main
original_save, calls = torch.save, []
def save_or_kill(checkpoint, file):
    calls.append(1)
    if len(calls) == 3:
        file.write(b"half a checkpoint")
        file.flush()
        os.kill(os.getpid(), signal.SIGKILL)
    original_save(checkpoint, file)
torch.save = save_or_kill
main(sys.argv[1:])
"""

# Saves each rank's parameters after training.
DISTRIBUTED_TRAINER_SCRIPT = """
import sys, torch
from mpunet_training.cli.main import main
from mpunet_training.training.trainer import Trainer
original_train = Trainer.train_network
def train_and_save(self):
    state = original_train(self)
    parameters = list(self.training_step.network.parameters())
    torch.save(parameters, self.run_directory / f"rank{self.distributed.rank}.pt")
    return state
Trainer.train_network = train_and_save
sys.exit(main(sys.argv[1:]))
"""


def load_state(run_directory):
    return load_checkpoint(run_directory, "last")["status"]


def test_run_writes_both_checkpoints(toy_run):
    assert {"best.pt", "last.pt"} < {path.name for path in (toy_run / "run").iterdir()}


def test_run_logs_validation_dice(toy_run):
    assert b"validation Dice/Shell" in next((toy_run / "run/logs").iterdir()).read_bytes()


def test_run_killed_while_saving_resumes_to_the_same_weights(toy_run, tmp_path, run_cli):
    recipe = toy_data.write_recipe(tmp_path, 8, schedule="checkpoint_seconds = 0")
    command = ["train", toy_run / "prepared", "--recipe", recipe, "--device", "cpu", "-o"]
    killed = subprocess.run([sys.executable, "-c", KILLED_TRAINER_SCRIPT, *command, tmp_path / "a"])
    assert killed.returncode == -signal.SIGKILL
    assert load_state(tmp_path / "a")["step"] == 2
    assert run_cli(*command, tmp_path / "a") == run_cli(*command, tmp_path / "b") == 0
    resumed, uninterrupted = (load_checkpoint(tmp_path / name, "last")["network"] for name in "ab")
    torch.testing.assert_close(resumed, uninterrupted, rtol=0, atol=0)
    assert not list((tmp_path / "a").glob(".partial*"))


def test_run_with_another_recipe_is_not_overwritten(toy_run, run_cli, capsys):
    assert run_cli("train", toy_run / "prepared", "-o", toy_run / "run", "--steps", 3) == 2
    assert "another recipe" in capsys.readouterr().err


def test_run_of_another_release_is_not_resumed(toy_run, tmp_path, run_cli, capsys):
    path = shutil.copytree(toy_run / "run", tmp_path / "run") / "run.json"
    path.write_text(json.dumps(json.loads(path.read_text()) | {"removed_key": None}))
    assert run_cli("train", toy_run / "prepared", "-o", path.parent) == 2
    assert "another release" in capsys.readouterr().err


def test_time_budget_ends_the_run(toy_run, tmp_path, run_cli):
    options = ["--minutes", 0.02, "--fold", "all"]
    assert run_cli("train", toy_run / "prepared", "-o", tmp_path, *options) == 0
    state = load_state(tmp_path)
    assert state["progress"] == 1 and state["seconds"] >= 1.2


def test_non_finite_loss_stops_the_run_and_names_the_case(toy_run, tmp_path, run_cli, capsys):
    dataset = open_prepared_dataset(shutil.copytree(toy_run / "prepared", tmp_path / "prepared"))
    case = dataset.split_cases(0)[0][0]
    path = get_array_path(dataset.directory, case.key, "channels")
    np.save(path, dataset.load_array(case, "channels") * np.nan)
    assert run_cli("train", dataset.directory, "-o", tmp_path / "run") == 2
    message = capsys.readouterr().err.splitlines()[-1]
    assert "not finite" in message and case.source.name in message


def test_two_processes_train_one_network(toy_run, tmp_path):
    with socket.create_server(("127.0.0.1", 0)) as server:
        port = server.getsockname()[1]
    script = tmp_path / "trainer.py"
    script.write_text(DISTRIBUTED_TRAINER_SCRIPT)
    torchrun = [sys.executable, "-m", "torch.distributed.run", "--nproc-per-node=2"]
    address = ["--master-addr=127.0.0.1", f"--master-port={port}"]
    arguments = ["train", toy_run / "prepared", "-o", tmp_path, "--steps", "6", "--device", "cpu"]
    subprocess.run([*torchrun, *address, script, *arguments], check=True, timeout=300)
    first, second = (torch.load(tmp_path / f"rank{rank}.pt") for rank in (0, 1))
    torch.testing.assert_close(first, second, rtol=0, atol=0)
    assert load_state(tmp_path)["step"] == 6


@pytest.mark.skipif(not torch.cuda.is_available(), reason="no CUDA GPU")
def test_training_converges_on_cuda(toy_run, tmp_path, run_cli):
    assert run_cli("train", toy_run / "prepared", "-o", tmp_path, "--device", "cuda") == 0
    assert min(load_state(tmp_path)["dice"].values()) > 0.7


def test_best_checkpoint_of_another_run_is_not_inherited(toy_run, tmp_path, run_cli, capsys):
    (shutil.copytree(toy_run / "run", tmp_path / "run") / "last.pt").unlink()
    assert run_cli("train", toy_run / "prepared", "-o", tmp_path / "run", "--fold", "all") == 2
    assert "another fold" in capsys.readouterr().err


def test_recipe_with_another_split_is_rejected(toy_run, tmp_path, run_cli, capsys):
    recipe = toy_data.write_recipe(tmp_path, data="test_share = 0.2")
    assert run_cli("train", toy_run / "prepared", "--recipe", recipe, "-o", tmp_path / "run") == 2
    assert "test_share=0.0, but the recipe has 0.2" in capsys.readouterr().err
