"""The order of the steps, as "module.function". Both pytest and Slicer import this file."""

INSTALLATION_STEP = "installation.install_archive"
STEPS = (
    "installation.open_module",
    "installation.install_dependencies",
    "glioma.load_glioma",
    "glioma.cancel_run",
    "glioma.segment_glioma",
    "glioma.show_surfaces",
    "glioma.edit_glioma",
    "glioma.reopen_scene",
    "glioma.close_scene_during_run",
    "console.run_console_examples",
    "raw_head.segment_raw_head",
    "raw_head.review_raw_head",
    "raw_head.report_raw_head",
    "prostate.load_dicom_study",
    "prostate.segment_prostate",
    "prostate.report_prostate",
    "installation.reload_and_test",
)
REAL_DATA_STEPS = tuple(step for step in STEPS if step.startswith(("raw_head.", "prostate.")))
