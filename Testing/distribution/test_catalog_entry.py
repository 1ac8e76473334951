import json
import shutil

import pytest

from catalog_entry import write_catalog_entry
from extension_metadata import ROOT, read_metadata

REPOSITORY_URL = "https://github.com/owner/SlicerMPUNet"


@pytest.fixture
def cmake_lists(tmp_path):
    return shutil.copy(ROOT / "CMakeLists.txt", tmp_path / "CMakeLists.txt")


def test_entry_names_extension_and_repository(cmake_lists, tmp_path):
    path = write_catalog_entry(REPOSITORY_URL, tmp_path, cmake_lists)
    assert path.name == "MPUNet.json"
    assert json.loads(path.read_text())["scm_url"] == f"{REPOSITORY_URL}.git"


def test_image_urls_name_existing_files(cmake_lists, tmp_path):
    write_catalog_entry(REPOSITORY_URL, tmp_path, cmake_lists)
    metadata = read_metadata(cmake_lists)
    for url in [metadata["iconurl"], *metadata["screenshoturls"].split()]:
        assert (ROOT / url.partition("/main/")[2]).is_file()


def test_invalid_repository_url_raises(cmake_lists, tmp_path):
    with pytest.raises(ValueError, match="got owner/SlicerMPUNet"):
        write_catalog_entry("owner/SlicerMPUNet", tmp_path, cmake_lists)
