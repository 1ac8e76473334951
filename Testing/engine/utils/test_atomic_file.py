from pathlib import Path

import pytest

from mpunet import InputError
from mpunet.utils.atomic_file import write_atomically


def test_failed_write_leaves_only_the_old_file(tmp_path):
    (tmp_path / "a.txt").write_text("old")
    with pytest.raises(ZeroDivisionError), write_atomically(tmp_path / "a.txt") as temporary_path:
        temporary_path.write_text("new")
        raise ZeroDivisionError
    assert [path.read_text() for path in tmp_path.iterdir()] == ["old"]


@pytest.mark.parametrize("write", [Path.touch, Path.unlink], ids=["empty", "missing"])
def test_empty_or_missing_file_does_not_replace_the_old_file(tmp_path, write):
    (tmp_path / "a.txt").write_text("old")
    with (
        pytest.raises(InputError, match=r"a\.txt cannot be written"),
        write_atomically(tmp_path / "a.txt") as temporary_path,
    ):
        write(temporary_path)
    assert [path.read_text() for path in tmp_path.iterdir()] == ["old"]
