import subprocess
import sys

import pytest

from mpunet.cli.batch.options import Shard
from support.batches import generate_volume, write_case
from support.studies import write_dicom_series

# Stops for ever in its second case, with the lock held and the record written but not the labels.
BLOCKING_SHARD = """
import sys, threading
from mpunet.cli.batch.directory import OutputDirectory
from mpunet.cli.main import main

write_record, records = OutputDirectory.write_record, []

def write_and_block(self, record):
    write_record(self, record)
    records.append(record)
    if len(records) == 2:
        print("blocked", flush=True)
        threading.Event().wait()

OutputDirectory.write_record = write_and_block
main(sys.argv[1:])
"""


@pytest.fixture
def small_review_images():
    """Disabled: the shards' processes would not share it."""


@pytest.mark.parametrize("first_index", [0, 1])
def test_shards_partition_the_cases(first_index):
    shards = [Shard(first_index + offset, 4) for offset in range(4)]
    assert all(sum(shard.contains(index) for shard in shards) == 1 for index in range(10))


@pytest.mark.parametrize("text", ["5/4", "1/0", "1", "-1/4", "a/b"])
def test_invalid_shard_is_a_usage_error(batch, text, capsys):
    with pytest.raises(SystemExit, match="2"):
        batch.run(f"--shard={text}")
    assert f"got '{text}'" in capsys.readouterr().err


def test_shard_lists_the_other_cases_as_not_run(batch):
    for seed, name in enumerate("abc"):
        write_case(batch.root / name, seed)
    assert batch.run("--shard", "1/2") == 0
    assert [row["status"] for row in batch.read_rows().values()] == ["ok", "not run", "ok"]


def test_four_shards_with_one_killed_give_the_table_of_a_single_run(batch, tmp_path):
    for index in range(12):
        attributes = {"PatientID": f"{index // 2}", "StudyDate": f"202401{index + 10}"}
        write_dicom_series(generate_volume(index), batch.root, "T2", f"1.2.{index}", **attributes)
    assert batch.run() == 0
    expected_files, batch.output = batch.read_files("[!.]*"), tmp_path / "sharded"

    def start_shard(index, *program):
        arguments = batch.build_arguments("--shard", f"{index}/4")
        return subprocess.Popen([sys.executable, *program, *arguments], stdout=subprocess.PIPE)

    processes = [start_shard(index, "-m", "mpunet") for index in (1, 3, 4)]
    with start_shard(2, "-c", BLOCKING_SHARD) as killed:
        assert any(line.strip() == b"blocked" for line in killed.stdout)
        killed.kill()
    assert batch.run("--shard", "2/4") == 0
    for process in processes:
        process.communicate(timeout=300)
    assert [process.returncode for process in processes] == [0, 0, 0]
    assert batch.read_files("[!.]*") == expected_files
    assert not list(batch.output.rglob(".partial-*"))
