"""The worker's life cycle: interruptions, the idle timeout and failures."""

import os
import signal
import subprocess
import sys
import tempfile
from types import SimpleNamespace

import pytest
import slicer

from support.scenes import get_segmentation_nodes, load_volumes

# By the expected error message.
INTERRUPTIONS = {
    "Cancelled": lambda logic, nodes: logic.cancel(),
    "memory": lambda logic, nodes: os.kill(logic.worker.pid, signal.SIGKILL),
    "'t2' was removed": lambda logic, nodes: slicer.mrmlScene.RemoveNode(nodes["t2"]),
    "'t1ce' was removed or changed": lambda logic, nodes: nodes["t1ce"].SetSpacing(1, 1, 1),
    "was removed": lambda logic, nodes: slicer.mrmlScene.Clear(0),
}


def has_exited(pid):
    state = subprocess.run(["ps", "-o", "stat=", "-p", str(pid)], capture_output=True, text=True)
    return state.stdout.strip()[:1] in ("", "Z")


@pytest.fixture(scope="class")
def launcher(tmp_path_factory):
    """Like PythonSlicer, this runs the interpreter as its child."""
    path = tmp_path_factory.mktemp("bin") / "PythonSlicer"
    path.write_text(f'#!/bin/sh\n"{sys.executable}" "$@"\nexit $?\n')
    path.chmod(0o755)
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("PATH", str(path.parent), prepend=os.pathsep)
        yield


@pytest.fixture(scope="class", params=INTERRUPTIONS)
def interrupted_run(request, host, logic, phantom_files, launcher):
    host.reset()
    logic.shut_down()
    nodes, callback_values, stages = load_volumes(phantom_files), [], []
    logic.start(
        "brain",
        on_done=callback_values.append,
        on_error=callback_values.append,
        on_progress=lambda stage, progress: stages.append(stage),
        **nodes,
    )
    host.wait_until(lambda: "Checking" in stages)
    worker = logic.worker
    INTERRUPTIONS[request.param](logic, nodes)
    host.wait_until(lambda: callback_values and has_exited(worker.pid))
    return SimpleNamespace(
        expected_message=request.param,
        callback_values=callback_values,
        results=get_segmentation_nodes(),
        directory=worker.directory,
    )


class TestInterruption:
    def test_one_error_names_the_cause(self, interrupted_run):
        (error,) = interrupted_run.callback_values
        assert interrupted_run.expected_message in str(error)

    def test_no_result_is_added(self, interrupted_run):
        assert not interrupted_run.results

    def test_exchange_directory_is_deleted(self, interrupted_run):
        assert not interrupted_run.directory.exists()

    def test_next_run_succeeds(self, interrupted_run, logic, phantom_files):
        assert logic.segment("brain", **load_volumes(phantom_files))


def test_idle_worker_is_stopped(host, logic, monkeypatch):
    monkeypatch.setattr(logic, "idle_seconds", 0.2)
    logic.warm_up("brain")
    worker = logic.worker
    host.wait_until(lambda: logic.worker is None)
    assert not worker.alive and not worker.directory.exists()


def test_orphaned_worker_exits_and_deletes_directory(host, logic):
    logic.warm_up("brain")
    worker = logic.worker
    worker._process.stdin.close()  # as when Slicer crashes
    host.wait_until(lambda: not worker.alive)
    assert not worker.directory.exists()


def test_broken_torch_raises_with_remedy(logic, nodes, tmp_path, monkeypatch):
    logic.shut_down()
    (tmp_path / "torch.py").write_text("raise OSError('DLL load failed')")
    monkeypatch.setenv("PYTHONPATH", str(tmp_path))
    with pytest.raises(RuntimeError, match=r"missing or broken \(DLL load failed\): install"):
        logic.segment("brain", **nodes)


@pytest.fixture
def replace_launcher(logic, tmp_path, monkeypatch):
    """Returns a function that makes a shell script the launcher of the next worker."""

    def replace(script):
        logic.shut_down()
        (tmp_path / "PythonSlicer").write_text(f"#!/bin/sh\n{script}\n")
        (tmp_path / "PythonSlicer").chmod(0o755)
        monkeypatch.setenv("PATH", str(tmp_path), prepend=os.pathsep)

    yield replace
    logic.shut_down()


def test_non_ascii_paths_bypass_command_line(host, logic, replace_launcher, tmp_path, monkeypatch):
    from MPUNetSegmentationLib.execution import worker_client

    directory = tmp_path / "José's"
    directory.mkdir()
    (directory / "run_worker.py").symlink_to(worker_client._ENTRY_POINT)
    monkeypatch.setattr(worker_client, "_ENTRY_POINT", directory / "run_worker.py")
    monkeypatch.setattr(tempfile, "tempdir", str(directory))
    replace_launcher(f'case "$*" in *é*) exit 1;; esac\nexec "{sys.executable}" "$@"')
    logic.warm_up("brain")
    worker = logic.worker
    host.wait_until(lambda: worker.poll_events() or worker.pid or not worker.alive)
    assert worker.pid and worker.directory.parent == directory


def test_start_failure_names_exit_code_and_output(logic, nodes, replace_launcher):
    replace_launcher("echo 'no interpreter' >&2; exit 3")
    with pytest.raises(RuntimeError, match=r"could not start \(exit code 3\). no interpreter$"):
        logic.segment("brain", **nodes)


def test_crash_importing_torch_is_not_attributed_to_memory(logic, nodes, tmp_path, monkeypatch):
    logic.shut_down()
    (tmp_path / "torch.py").write_text("import os; os._exit(4)")
    monkeypatch.setenv("PYTHONPATH", str(tmp_path))
    with pytest.raises(RuntimeError, match=r"before it had loaded PyTorch .*exit code 4"):
        logic.segment("brain", **nodes)
