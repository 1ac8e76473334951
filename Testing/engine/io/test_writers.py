from contextlib import contextmanager

import numpy as np
import pytest
import SimpleITK as sitk

from mpunet import InputError
from mpunet.imaging.study import Scan
from mpunet.imaging.volume import Volume
from mpunet.io.writers import write_labels
from mpunet.utils.atomic_file import write_atomically

LABELS = Volume(np.random.default_rng(0).integers(0, 2, (20, 21, 22), np.uint8), np.eye(4))


def save_labels(path):
    with write_atomically(path) as temporary_path:
        write_labels(LABELS, [], Scan("<t2>", LABELS), temporary_path)


@contextmanager
def limit_file_size(byte_count):
    """Make writes fail as on a full disk."""
    resource = pytest.importorskip("resource", reason="Windows has no file size limit")
    previous_limits = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (byte_count, previous_limits[1]))
    try:
        yield
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, previous_limits)


@pytest.mark.parametrize("written_fraction", [0, 0.5, 0.999])
@pytest.mark.parametrize("suffix", [".seg.nrrd", ".nrrd", ".mha", ".nii", ".nii.gz"])
def test_incomplete_write_does_not_replace_the_old_file(tmp_path, suffix, written_fraction):
    path = tmp_path / f"a{suffix}"
    save_labels(path)
    content = path.read_bytes()
    with limit_file_size(int(written_fraction * len(content))), pytest.raises(InputError):
        save_labels(path)
    assert [file.read_bytes() for file in tmp_path.iterdir()] == [content]


@pytest.mark.parametrize("suffix", [".seg.nrrd", ".mha"])
@pytest.mark.parametrize("byte_count", [0, 1000, -1])
def test_silent_itk_failure_is_reported(tmp_path, suffix, byte_count, monkeypatch):
    # Whether ITK notices a failed write depends on the buffering of the C++ library.
    def write_truncated(image, path, write_image=sitk.WriteImage, **options):
        write_image(image, path, **options)
        path.write_bytes(path.read_bytes()[:byte_count])

    monkeypatch.setattr(sitk, "WriteImage", write_truncated)
    with pytest.raises(InputError, match="written"):
        save_labels(tmp_path / f"a{suffix}")
    assert not list(tmp_path.iterdir())
