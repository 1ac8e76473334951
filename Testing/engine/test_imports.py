"""The engine runs where some of its dependencies are absent."""

import subprocess
import sys

ABSENT_IN_SLICER = ["nibabel", "highdicom", "tqdm"]


def run_without(packages, script):
    blocker = f"import sys; sys.modules.update(dict.fromkeys({packages}))\n"
    subprocess.run([sys.executable, "-c", blocker + script], check=True)


def test_modules_for_slicers_process_import_no_heavy_package():
    script = """
import mpunet.anatomy.registry, mpunet.reporting.measurement_table, mpunet.worker.server
import mpunet.imaging.sequence_names, mpunet.models.labels, mpunet.models.sequences
"""
    run_without([*ABSENT_IN_SLICER, "torch", "SimpleITK", "pydicom", "PIL"], script)


def test_modules_for_training_import_without_simpleitk():
    script = "import mpunet.cli.parser, mpunet.networks.predictor, mpunet.utils.process"
    run_without(["SimpleITK"], script)


def test_images_are_segmented_with_only_slicers_packages_and_torch():
    script = """
import mpunet
from mpunet.imaging.itk import to_itk_image
from mpunet.imaging.phantom import generate_head_phantom
images = {key: to_itk_image(volume) for key, volume in generate_head_phantom()[0].items()}
assert mpunet.segment("brain", **images).volumes_ml["Whole tumour"] > 50
"""
    run_without([*ABSENT_IN_SLICER, "slicer", "vtk", "qt"], script)
