import io
import shutil
import sys

import numpy as np
import pytest

from mpunet import Segmenter
from mpunet.worker import protocol
from mpunet.worker.server import WorkerServer


@pytest.fixture
def serve_volumes(tmp_path, monkeypatch):
    """Serves one request in this process, and returns the events."""
    monkeypatch.setattr(shutil, "rmtree", lambda *arguments, **options: None)
    monkeypatch.setattr("mpunet.worker.server.tune_allocator", lambda: None)

    def serve(volumes):
        for key, volume in volumes.items():
            protocol.write_volume(tmp_path, key, volume)
        scans = {key: protocol.ScanInfo(f"<{key}>") for key in volumes}
        protocol.write_request(tmp_path, 7, protocol.SegmentRequest("brain", "auto", scans))
        monkeypatch.setattr(sys, "stdin", io.StringIO("7\n"))
        WorkerServer(tmp_path).serve_requests()
        lines = (tmp_path / protocol.EVENTS_FILE).read_bytes().splitlines()
        return [protocol.decode_event(line) for line in lines]

    return serve


def test_request_without_scans_only_loads_the_model(serve_volumes):
    events = serve_volumes({})
    assert [type(event) for event in events] == [protocol.StartedEvent, protocol.ModelLoadedEvent]


def test_study_is_answered_with_its_labels(serve_volumes, phantom, phantom_result, tmp_path):
    event = serve_volumes(phantom[0])[-1]
    assert (event.request_id, event.metadata.segments) == (7, phantom_result.segments)
    labels = protocol.pop_volume(tmp_path, protocol.LABELS_VOLUME)
    np.testing.assert_array_equal(labels.array, phantom_result.cropped_labels.array)


def test_invalid_study_is_answered_with_input_error_event(serve_volumes, phantom):
    event = serve_volumes({"t1": phantom[0]["t1"]})[-1]
    assert isinstance(event, protocol.InputErrorEvent)
    assert "FLAIR" in event.message


def test_exception_is_answered_with_failure_event(serve_volumes, phantom, monkeypatch):
    def exhaust_memory(*arguments, **options):
        raise MemoryError

    monkeypatch.setattr(Segmenter, "segment_scans", exhaust_memory)
    event = serve_volumes(phantom[0])[-1]
    assert "ran out of memory" in event.message
    assert "exhaust_memory" in event.traceback
