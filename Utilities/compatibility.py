"""Run the engine's tests with the package versions of each Slicer release. Downloads gigabytes."""

import argparse
import subprocess
import sys
import tempfile
from pathlib import Path

from extension_metadata import ROOT

_SLICER_5_12 = ["numpy==2.4.6", "scipy==1.17.1", "SimpleITK==2.5.5", "pydicom==3.0.2"]
PACKAGES_BY_RELEASE = {
    "5.10": ["numpy==2.0.2", "scipy==1.13.1", "SimpleITK==2.5.2", "pydicom==2.4.4", "torch"],
    "5.12": [*_SLICER_5_12, "highdicom==0.27.0", "torch"],
    "macos": [*_SLICER_5_12, "highdicom==0.27.0", "torch==2.2.2"],
}
_COMMON_PACKAGES = ["safetensors", "pillow", "nibabel", "tqdm", "psutil", "pytest"]


def run_engine_tests(python: Path, packages: list[str]) -> bool:
    """Install `packages` for the interpreter `python`, and return whether the tests pass."""
    subprocess.run(
        [python, "-m", "pip", "install", "--quiet", *packages, *_COMMON_PACKAGES], check=True
    )
    return (
        subprocess.run([python, "-m", "pytest", "-q", "Testing/engine"], cwd=ROOT).returncode == 0
    )


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--python", default="python3.12", help="Slicer's version of Python")
    parser.add_argument(
        "--only", choices=PACKAGES_BY_RELEASE, nargs="+", default=list(PACKAGES_BY_RELEASE)
    )
    options = parser.parse_args()
    # Reusing one environment for all releases downloads the current torch only once.
    with tempfile.TemporaryDirectory() as directory:
        subprocess.run([options.python, "-m", "venv", directory], check=True)
        python = Path(directory) / ("Scripts" if sys.platform == "win32" else "bin") / "python"
        passed = {
            name: run_engine_tests(python, PACKAGES_BY_RELEASE[name])
            for name in PACKAGES_BY_RELEASE
            if name in options.only
        }
    for name, success in passed.items():
        print(f"{name}: {'passed' if success else 'FAILED'}")
    return 0 if all(passed.values()) else 1


if __name__ == "__main__":
    sys.exit(main())
