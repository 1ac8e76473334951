"""The checklist of docs/slicer.md, by mouse events in desktop Slicer."""

import time

import pytest

from desktop.scenarios.steps import INSTALLATION_STEP, REAL_DATA_STEPS, STEPS


@pytest.mark.parametrize("step", [INSTALLATION_STEP, *STEPS])
def test_step_succeeds_without_logged_errors(desktop_run, step, request):
    if step in REAL_DATA_STEPS:
        request.getfixturevalue("data_directory")
    failures = {event["step"]: event["failure"] for event in desktop_run.read_events("step")}
    failure = failures.get(step.partition(".")[2], "The step did not run.")
    assert not failure, f"{failure}\nScreenshots and logs: {desktop_run.directory}"


def test_quitting_leaves_no_process(desktop_run):
    assert "quit_application" not in [event["step"] for event in desktop_run.read_events("step")]
    deadline = time.monotonic() + 5
    while desktop_run.list_processes() and time.monotonic() < deadline:
        time.sleep(0.2)
    assert not desktop_run.list_processes()
