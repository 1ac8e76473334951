"""The wheel, installed in a virtual environment that cannot see the checkout."""

import os
import shutil
import subprocess
import sys
import sysconfig
import venv

import pytest

from extension_metadata import ROOT
from support.studies import build_sequence_options

ENVIRONMENT = {key: value for key, value in os.environ.items() if key != "PYTHONPATH"}


def run_pip(*arguments):
    subprocess.run([sys.executable, "-m", "pip", *arguments], env=ENVIRONMENT, check=True)


def get_site_packages(venv_directory):
    (directory,) = venv_directory.glob("lib/*/site-packages")
    return directory


def run_mpunet(venv_directory, working_directory, *arguments):
    command = [venv_directory / "bin/mpunet", *arguments]
    subprocess.run(command, cwd=working_directory, env=ENVIRONMENT, check=True)


@pytest.fixture(scope="module")
def venv_directory(tmp_path_factory):
    build_directory, directory = tmp_path_factory.mktemp("build"), tmp_path_factory.mktemp("venv")
    ignored = shutil.ignore_patterns(".*", "build", "*.egg-info", "__pycache__")
    source = shutil.copytree(ROOT, build_directory / "source", ignore=ignored)
    run_pip("wheel", "--no-deps", "--no-build-isolation", "-w", build_directory, source)
    shutil.rmtree(source)
    venv.create(directory)
    (wheel,) = build_directory.glob("*.whl")
    run_pip("--python", directory / "bin/python", "install", "--no-deps", wheel)
    (get_site_packages(directory) / "dependencies.pth").write_text(sysconfig.get_path("purelib"))
    return directory


def test_demo_writes_overlay(venv_directory, tmp_path):
    run_mpunet(venv_directory, tmp_path, "demo")
    assert (tmp_path / "mpunet-demo/overlay.png").exists()


def test_segment_writes_labels(venv_directory, phantom_files, tmp_path):
    options = build_sequence_options(phantom_files)
    run_mpunet(venv_directory, tmp_path, "segment", "brain", *options, "-o", "labels.nii")
    assert (tmp_path / "labels.nii").exists()


def test_recipes_are_installed(venv_directory):
    recipes = get_site_packages(venv_directory) / "mpunet_training/recipes"
    assert (recipes / "datasets/brain.toml").exists()
