"""The module as a whole: start-up, its self-test, its archive and the manual's examples."""

import os
import re
import shutil
import subprocess
import sys
import unittest

import slicer
import vtk

import package
from extension_metadata import ROOT
from mpunet.io.readers import read_volume

ARCHIVE_SCRIPT = """
import sys
from support.host.application import start_host
host = start_host()
assert host.get_widget()
assert not {"SimpleITK", "pydicom"} & set(sys.modules), "these slow Slicer's start"
host.module.MPUNetSegmentationTest().test_phantom_glioma_is_segmented()
for name, module in list(sys.modules.items()):
    assert not name.lower().startswith("mpunet") or module.__file__.startswith(sys.argv[1]), name
assert "torch" not in sys.modules
print("segmented")
"""


def test_sample_data_is_registered(host):
    assert [len(source["uris"]) for source in host.sample_sources] == [4, 2]


def test_terminology_is_registered():
    names = vtk.vtkStringArray()
    slicer.modules.terminologies.logic().GetLoadedTerminologyNames(names)
    assert names.LookupValue("Segmentation category and type - MPU-Net") >= 0


def test_self_test_passes(host):
    tests = unittest.defaultTestLoader.loadTestsFromModule(host.module)
    result = unittest.TextTestRunner().run(tests)
    assert result.testsRun == 1 and result.wasSuccessful() and not result.skipped


def test_unpacked_archive_segments_without_torch_in_slicer(tmp_path):
    archive = package.build_archive(tmp_path, "5.12")
    shutil.unpack_archive(archive, tmp_path)
    modules = tmp_path / archive.stem / "lib/Slicer-5.12/qt-scripted-modules"
    environment = os.environ | {"PYTHONPATH": f"{modules}{os.pathsep}{ROOT / 'Testing'}"}
    command = [sys.executable, "-c", ARCHIVE_SCRIPT, modules]
    run = subprocess.run(command, env=environment, cwd=tmp_path, stdout=subprocess.PIPE, text=True)
    assert "segmented" in run.stdout


def test_scripting_examples_run(host, nodes, phantom_files, tmp_path, monkeypatch):
    case_directory = tmp_path / "patients/001"
    case_directory.mkdir(parents=True)
    for path in phantom_files.values():
        (case_directory / path.name).symlink_to(path)
    monkeypatch.chdir(tmp_path)
    manual = (ROOT / "docs/scripting.md").read_text()
    namespace = {"slicer": slicer}
    for example in re.findall(r"```python\n(.*?)```", manual, re.DOTALL):
        exec(example, namespace)
        host.wait_until(lambda: not namespace["logic"].running)
    assert "Oedema" in (case_directory / "volumes.csv").read_text()
    assert read_volume(case_directory / "tumour.seg.nrrd").array.max() == 3
    assert (tmp_path / "report.pdf").is_file() and (tmp_path / "plan.rtstruct.dcm").is_file()
    assert read_volume(tmp_path / "labels.nii.gz").array.max() == 3
