import functools

import pytest

from mpunet.pipeline import Segmenter
from mpunet.reporting import review_page
from support.batches import Batch, write_case


@pytest.fixture(autouse=True)
def small_review_images(monkeypatch):
    """At their real size, they would be most of a toy case's time."""
    choose_view_grids = functools.partial(review_page.choose_view_grids, size_pixels=40)
    monkeypatch.setattr(review_page, "choose_view_grids", choose_view_grids)


@pytest.fixture
def batch(tmp_path):
    """A batch without cases."""
    return Batch(tmp_path)


@pytest.fixture
def finished_batch(batch):
    """A batch that has segmented the cases "a" and "b"."""
    for seed, name in enumerate("ab"):
        write_case(batch.root / name, seed)
    assert batch.run() == 0
    return batch


@pytest.fixture
def count_segmentations(monkeypatch):
    """Runs a batch, which must succeed, and returns how many cases went through the network."""
    calls, segment_scans = [], Segmenter.segment_scans

    def record_call(*arguments, **options):
        calls.append(None)
        return segment_scans(*arguments, **options)

    def run_and_count(batch, *options):
        calls.clear()
        assert batch.run(*options) == 0
        return len(calls)

    monkeypatch.setattr(Segmenter, "segment_scans", record_call)
    return run_and_count
