import pytest

slicer = pytest.importorskip("slicer", reason="these run in Slicer's Python, 3.12")

from support.host.application import start_host  # noqa: E402
from support.scenes import load_volumes  # noqa: E402


@pytest.fixture(autouse=True, scope="class")
def host():
    """Reset after each test function or class: a class's tests share one scene and its result."""
    host = start_host()
    yield host
    host.reset()


@pytest.fixture(scope="session")
def logic():
    """One logic with no widget, whose worker is reused from test to test."""
    logic = start_host().module.MPUNetSegmentationLogic()
    yield logic
    logic.shut_down()


@pytest.fixture(scope="class")
def nodes(host, phantom_files):
    return load_volumes(phantom_files)
