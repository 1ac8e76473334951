import subprocess
import sys

from mpunet.worker import protocol

# The exchange directory is kept, so that its events can be read after the process has exited.
SERVER_SCRIPT = """
import pathlib, shutil, sys
from mpunet.worker.server import WorkerServer
shutil.rmtree = lambda *arguments, **options: None
WorkerServer(pathlib.Path(sys.argv[1])).serve_requests()
"""


def test_process_segments_in_a_non_ascii_directory(phantom, tmp_path):
    directory = tmp_path / "José 患者"
    directory.mkdir()
    for key, volume in phantom[0].items():
        protocol.write_volume(directory, key, volume)
    scans = {key: protocol.ScanInfo(f"Łukasz {key}") for key in phantom[0]}
    request = protocol.SegmentRequest("brain", "cpu", scans)
    protocol.write_request(directory, 1, request)
    command = [sys.executable, "-c", SERVER_SCRIPT, directory]
    subprocess.run(command, input=b"1\n", check=True)
    last_line = (directory / protocol.EVENTS_FILE).read_bytes().splitlines()[-1]
    assert isinstance(protocol.decode_event(last_line), protocol.ResultEvent), last_line
    assert protocol.pop_volume(directory, protocol.LABELS_VOLUME).array.any()
