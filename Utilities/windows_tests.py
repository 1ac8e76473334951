"""Run the engine's and the worker's tests on Windows Python, under Wine.

Needs Debian's wine and wine64, and micromamba. Other arguments go to pytest.
"""

import argparse
import os
import shutil
import subprocess
import sys
import tomllib

from extension_metadata import ROOT

ENVIRONMENT_DIRECTORY = ROOT / ".venv" / "windows"
PYTHON_DIRECTORY = ENVIRONMENT_DIRECTORY / "python"
SITE_DIRECTORY = PYTHON_DIRECTORY / "Lib" / "site-packages"
PYTHON_VERSION = "3.12"  # Slicer's

# pip evaluates markers for the host, so it would give torch its Linux dependencies and omit
# colorama. Later safetensors need bcryptprimitives.dll, which Wine 8 lacks.
_TORCH_DEPENDENCIES = ["filelock", "fsspec", "jinja2", "networkx", "sympy", "typing-extensions"]
_EXTRA_REQUIREMENTS = [*_TORCH_DEPENDENCIES, "colorama", "psutil", "pytest", "safetensors==0.4.2"]

# Wine 8 aborts in CopyFile2, without which shutil copies by itself.
_SITE_CUSTOMIZATION = "import _winapi\ndel _winapi.CopyFile2\n"

_WINE_VARIABLES = {
    "WINEPREFIX": str(ENVIRONMENT_DIRECTORY / "wine"),
    "WINEDEBUG": "-all",
    # Microsoft's C and C++ runtimes, not Wine's; no Mono, Gecko, menu entries or crash dialog.
    "WINEDLLOVERRIDES": "ucrtbase,msvcp140=n,b;mscoree,mshtml,winemenubuilder.exe,winedbg.exe=",
    "USER": "José",  # names the profile, which contains the temporary directory
    "LC_ALL": "C.UTF-8",  # for Unicode file names; the ANSI code page is 1252
    "KMP_AFFINITY": "disabled",  # Wine lacks the processor queries of torch's OpenMP
}


def install_environment() -> None:
    """Install Windows Python, the wheels and a Wine prefix, unless they are up to date.

    Raises:
        CalledProcessError: micromamba, pip or Wine failed.
    """
    project = tomllib.loads((ROOT / "pyproject.toml").read_text(encoding="utf-8"))["project"]
    requirements = [*project["dependencies"], *_EXTRA_REQUIREMENTS]
    stamp, stamp_text = ENVIRONMENT_DIRECTORY / "installed", str([PYTHON_VERSION, *requirements])
    if stamp.exists() and stamp.read_text() == stamp_text:
        return
    print("Installing into .venv/windows; this happens once.", flush=True)
    shutil.rmtree(ENVIRONMENT_DIRECTORY, ignore_errors=True)
    create = ["micromamba", "create", "--quiet", "--yes", "--prefix", str(PYTHON_DIRECTORY)]
    subprocess.run(
        [*create, "--platform=win-64", "--channel=conda-forge", f"python={PYTHON_VERSION}"],
        check=True,
    )
    shutil.rmtree(PYTHON_DIRECTORY / "lib", ignore_errors=True)  # pip's; it would shadow Lib
    (PYTHON_DIRECTORY / "DLLs" / "_wmi.pyd").unlink()  # `platform` uses it; it fails in Wine 8
    _install_wheels(["--no-deps", *(r for r in requirements if r.startswith("torch"))])
    _install_wheels([r for r in requirements if not r.startswith("torch")])
    (SITE_DIRECTORY / "sitecustomize.py").write_text(_SITE_CUSTOMIZATION)
    subprocess.run(["wineboot", "--init"], env=os.environ | _WINE_VARIABLES, check=True)
    stamp.write_text(stamp_text)


def run_pytest(arguments: list[str]) -> int:
    """Run pytest under Wine.

    Args:
        arguments: pytest's arguments. Without a path, all of Testing/engine runs.

    Returns:
        pytest's exit status.
    """
    pytest = ["-m", "pytest", "-o", "testpaths=Testing/engine", "-p", "no:cacheprovider"]
    command = ["wine", str(PYTHON_DIRECTORY / "python.exe"), *pytest, *arguments]
    # Under Wine, Python cannot start if its output is redirected to a file; a pipe always works.
    with subprocess.Popen(
        command,
        cwd=ROOT,
        env=os.environ | _WINE_VARIABLES,
        stdin=subprocess.DEVNULL,
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        encoding="cp1252",
        errors="replace",
    ) as process:
        for line in process.stdout or ():
            print(line, end="", flush=True)
    return process.returncode


def _install_wheels(arguments: list[str]) -> None:
    install = [sys.executable, "-m", "pip", "install", "--quiet", "--upgrade", "--no-compile"]
    platform = ["--platform=win_amd64", f"--python-version={PYTHON_VERSION}", "--only-binary=:all:"]
    subprocess.run([*install, *platform, f"--target={SITE_DIRECTORY}", *arguments], check=True)


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__, allow_abbrev=False)
    parser.add_argument("--install-only", action="store_true", help="run no tests")
    options, pytest_arguments = parser.parse_known_args()
    for program in ("wine", "micromamba"):
        if not shutil.which(program):
            parser.error(f"{program} is not on PATH: see docs/windows.md.")
    install_environment()
    return 0 if options.install_only else run_pytest(pytest_arguments)


if __name__ == "__main__":
    sys.exit(main())
