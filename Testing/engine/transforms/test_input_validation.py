import numpy as np
import pytest

from mpunet.imaging.volume import Volume
from mpunet.models.config import InputSequence, Label, Preprocessing, Task
from mpunet.transforms.input_validation import align_by_headers, sanitize_study
from support.studies import create_study


def align_partial_sequence(slice_count, optional):
    """Align a reference of 20 slices with a sequence that has only `slice_count` of them."""
    sequences = InputSequence("a", "A"), InputSequence("b", "B", optional)
    task = Task(sequences, "a", (Label(1, "Lesion", (0, 0, 0)),))
    a, b = np.random.default_rng(0).uniform(1, 99, (2, 20, 20, 20))
    study = create_study({"a": Volume(a, np.eye(4)), "b": Volume(b[:slice_count], np.eye(4))})
    sanitized, _ = sanitize_study(study, task, "a", Preprocessing((1, 1, 1), "centre"))
    return align_by_headers(sanitized)


def test_partial_coverage_causes_a_warning():
    (warning,) = align_partial_sequence(14, optional=False).warnings
    assert warning.code == "partial_coverage"
    assert warning.values == {"sequence": "b", "coverage": pytest.approx(0.7, abs=0.02)}


def test_optional_sequence_may_have_low_coverage():
    assert align_partial_sequence(6, optional=True).warnings == ()


def test_alignment_by_headers_gives_identity_transforms():
    transforms = align_partial_sequence(20, optional=False).transforms
    np.testing.assert_array_equal([transforms["a"], transforms["b"]], [np.eye(4)] * 2)
