import numpy as np
import pytest

from mpunet.imaging.study import DicomStudyId
from mpunet.imaging.volume import Volume
from mpunet.models.config import Label, Region
from mpunet.worker import protocol
from mpunet.worker.metadata import ResultMetadata

METADATA = ResultMetadata(
    "Gliöm", "lesions", "t1", (Label(1, "A", (1, 2, 3)),), (Region("B", (1,)),), "CPU", ("Mind.",)
)


@pytest.mark.parametrize("dtype", ["uint8", "int16", "float64"])
@pytest.mark.parametrize("axis_order", [(0, 1, 2), (2, 1, 0)])
def test_volume_survives_chunked_round_trip(tmp_path, monkeypatch, dtype, axis_order):
    monkeypatch.setattr(protocol, "CHUNK_BYTES", 100)
    rng = np.random.default_rng(0)
    array = rng.integers(255, size=(5, 7, 9)).astype(dtype).transpose(axis_order)
    sent = Volume(array, rng.random((4, 4)))
    assert len(list(protocol.write_volume_chunks(tmp_path, "t1", sent))) > 3
    received = protocol.pop_volume(tmp_path, "t1")
    np.testing.assert_array_equal(received.array, sent.array, strict=True)
    np.testing.assert_array_equal(received.index_to_lps, sent.index_to_lps)


def test_pop_volume_deletes_the_file(tmp_path):
    protocol.write_volume(tmp_path, "t1", Volume(np.ones((2, 2, 2)), np.eye(4)))
    protocol.pop_volume(tmp_path, "t1")
    assert not list(tmp_path.iterdir())


def test_request_survives_round_trip_and_is_deleted(tmp_path):
    scan = protocol.ScanInfo("'脑'", ("José/1.dcm",), DicomStudyId("P1", "1.2"))
    request = protocol.SegmentRequest("brain", "auto", {"t1": scan})
    protocol.write_request(tmp_path, 3, request)
    assert protocol.pop_request(tmp_path, 3) == request
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize(
    "event",
    [
        protocol.StartedEvent(123),
        protocol.ModelLoadedEvent("CPU"),
        protocol.ProgressEvent(1, "Checking", 0.15),
        protocol.ResultEvent(1, METADATA, {"t1": ((1.0, 0.0), (0.0, 1.0))}),
        protocol.OutputEvent(1, ("a.pdf",), ("Mind.",)),
        protocol.InputErrorEvent(1, "Blank."),
        protocol.FailureEvent(1, "Failed.", "line 1\nline 2"),
    ],
    ids=lambda event: type(event).__name__,
)
def test_event_survives_round_trip_as_one_line(event):
    (line,) = protocol.encode_message(event).splitlines()
    assert protocol.decode_event(line) == event
