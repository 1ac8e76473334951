"""The files that the Extensions Manager's archives and the CMake build install."""

import shutil
import subprocess
import sys
import zipfile

import pytest

import package
from extension_metadata import ROOT

SLICER_STUB = """
set(Slicer_USE_FILE ${CMAKE_CURRENT_LIST_DIR}/empty.cmake)
set(Slicer_EXTENSION_GENERATE_CONFIG ${Slicer_USE_FILE})
set(Slicer_EXTENSION_CPACK ${Slicer_USE_FILE})
function(slicerMacroBuildScriptedModule)
  cmake_parse_arguments(MY WITH_GENERIC_TESTS NAME "SCRIPTS;RESOURCES" ${ARGN})
  file(WRITE ${CMAKE_BINARY_DIR}/installed.txt "${MY_SCRIPTS};${MY_RESOURCES}")
endfunction()
"""


def list_archive_files(path, prefix):
    """Return the names of the archive's members under `prefix`, relative to it."""
    with zipfile.ZipFile(path) as archive:
        return {name.partition(prefix)[2] for name in archive.namelist()} - {""}


@pytest.fixture(scope="module")
def archive_path(tmp_path_factory):
    directory = tmp_path_factory.mktemp("archives")
    subprocess.run([sys.executable, ROOT / "Utilities/package.py", "-o", directory], check=True)
    _, newest = sorted(directory.glob("*.zip"))
    return newest


@pytest.fixture
def module_files(archive_path):
    return list_archive_files(archive_path, "/lib/Slicer-5.12/qt-scripted-modules/")


def test_archive_depends_on_no_other_extension(archive_path):
    s4ext = zipfile.Path(archive_path, f"{archive_path.stem}/share/Slicer-5.12/MPUNet.s4ext")
    assert "depends NA" in s4ext.read_text()


def test_entry_point_is_only_top_level_script(module_files):
    scripts = [name for name in module_files if name.endswith(".py") and "/" not in name]
    assert scripts == ["MPUNetSegmentation.py"]


@pytest.mark.parametrize(
    "name",
    [
        "MPUNetSegmentationLib/execution/run_worker.py",
        "MPUNetSegmentationLib/mrml/__init__.py",
        "MPUNetSegmentationLib/setup/__init__.py",
        "MPUNetSegmentationLib/ui/__init__.py",
        "mpunet/io/dicom/__init__.py",
        "mpunet/bundled/auxiliary/brain-extraction/weights.safetensors",
        "mpunet/bundled/brain/weights.safetensors",
    ],
)
def test_archive_contains_subpackage_file(module_files, name):
    assert name in module_files


def test_macos_archive_contains_same_files(module_files, tmp_path):
    prefix = "/Slicer.app/Contents/Extensions-34045/MPUNet/lib/Slicer-5.10/qt-scripted-modules/"
    path = package.build_archive(tmp_path, "5.10", 34045)
    assert list_archive_files(path, prefix) == module_files


@pytest.mark.skipif(not shutil.which("cmake"), reason="CMake is not installed")
def test_cmake_installs_same_files(module_files, tmp_path):
    (tmp_path / "SlicerConfig.cmake").write_text(SLICER_STUB)
    (tmp_path / "empty.cmake").touch()
    subprocess.run(
        ["cmake", "-S", ROOT, "-B", tmp_path / "build", f"-DSlicer_DIR={tmp_path}"], check=True
    )
    assert set((tmp_path / "build/installed.txt").read_text().split(";")) == module_files
