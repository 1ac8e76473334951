"""A stand-in for Slicer's Python: its real pip, and stubs with its other packages' versions."""

import importlib.machinery
import importlib.metadata
import subprocess
import sys
import venv
import zipfile

from support.host.package_index import write_wheel

PIP_BY_RELEASE = {"5.10": "25.1.1", "5.12": "26.1.1"}
_PACKAGES_BY_RELEASE = {
    "5.10": {"numpy": "2.0.2", "scipy": "1.13.1", "SimpleITK": "2.5.2", "setuptools": "80.9.0"},
    "5.12": {"numpy": "2.4.6", "scipy": "1.17.1", "SimpleITK": "2.5.5", "setuptools": "82.0.1"},
}


def install_pip(release, directory):
    """Install the pip of a Slicer release into `directory`, for its environments to share."""
    command = [sys.executable, "-m", "pip", "install", "--no-compile", "--target", directory]
    subprocess.run([*command, f"pip=={PIP_BY_RELEASE[release]}"], check=True, capture_output=True)


class PythonEnvironment:
    def __init__(self, directory, release, pip_directory):
        venv.create(directory, symlinks=True)
        self.bin_directory = directory / "bin"
        (self.site_packages,) = directory.glob("lib/*/site-packages")
        (self.site_packages / "pip.pth").write_text(str(pip_directory))
        self._search_path = [str(self.site_packages), str(pip_directory)]
        for name, version in {**_PACKAGES_BY_RELEASE[release], "pillow": "12.0.0"}.items():
            self.add_wheel(write_wheel(directory / "wheels", name, version))
        # Like the real launcher, this runs the interpreter as its child.
        self.add_program("PythonSlicer", f'"{self.bin_directory}/python" "$@"\nexit $?')

    def add_wheel(self, path):
        with zipfile.ZipFile(path) as wheel:
            wheel.extractall(self.site_packages)

    def add_program(self, name, script):
        (self.bin_directory / name).write_text(f"#!/bin/sh\n{script}\n")
        (self.bin_directory / name).chmod(0o755)

    def get_versions(self):
        distributions = importlib.metadata.distributions(path=self._search_path)
        return {distribution.name: distribution.version for distribution in distributions}

    def get_version(self, name):
        return self.get_versions().get(name)

    def find_spec(self, name):
        return importlib.machinery.PathFinder.find_spec(name, self._search_path)
