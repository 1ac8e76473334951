"""Write the Extensions Index entry, and put the repository's URLs into CMakeLists.txt."""

import argparse
import json
import re
from pathlib import Path

from extension_metadata import ROOT, read_metadata

_SCHEMA_URL = (
    "https://raw.githubusercontent.com/Slicer/Slicer/main/Schemas/"
    "slicer-extension-catalog-entry-schema-v1.0.1.json#"
)
_REPOSITORY_PATTERN = re.compile(r"https://github\.com/([\w.-]+/[\w.-]+?)(?:\.git)?/?")
_BRANCH = "main"


def write_catalog_entry(
    repository_url: str, output_directory: Path, cmake_lists: Path = ROOT / "CMakeLists.txt"
) -> Path:
    """Write the entry, and set the homepage, icon and screenshot URLs.

    Args:
        repository_url: https://github.com/OWNER/REPOSITORY.
        output_directory: Created if necessary.
        cmake_lists: The top CMakeLists.txt, which is modified.

    Returns:
        The entry's path.

    Raises:
        ValueError: `repository_url` has another form.
    """
    match = _REPOSITORY_PATTERN.fullmatch(repository_url)
    if not match:
        raise ValueError(
            f"repository must be https://github.com/OWNER/REPOSITORY, got {repository_url}"
        )
    homepage = f"https://github.com/{match[1]}"
    raw_url = f"https://raw.githubusercontent.com/{match[1]}/{_BRANCH}"
    screenshots = [f"{raw_url}/docs/images/{name}.jpg" for name in ("review", "brain", "prostate")]
    urls = {
        "HOMEPAGE": homepage,
        "ICONURL": f"{raw_url}/MPUNet.png",
        "SCREENSHOTURLS": " ".join(screenshots),
    }
    text = cmake_lists.read_text(encoding="utf-8")
    for key, url in urls.items():
        text = re.sub(rf'set\(EXTENSION_{key} ".*"\)', f'set(EXTENSION_{key} "{url}")', text)
    cmake_lists.write_text(text, encoding="utf-8", newline="\n")
    metadata = read_metadata(cmake_lists)
    entry = {
        "$schema": _SCHEMA_URL,
        "build_dependencies": [name for name in metadata["depends"].split() if name != "NA"],
        "build_subdirectory": ".",
        "category": metadata["category"],
        "scm_revision": _BRANCH,
        "scm_url": f"{homepage}.git",
        "tier": 1,
    }
    output_directory.mkdir(parents=True, exist_ok=True)
    path = output_directory / f"{metadata['name']}.json"
    path.write_text(json.dumps(entry, indent=2) + "\n", encoding="utf-8", newline="\n")
    return path


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("repository", help="https://github.com/OWNER/REPOSITORY")
    parser.add_argument("-o", "--output", type=Path, required=True, help="directory for the entry")
    options = parser.parse_args()
    try:
        print(write_catalog_entry(options.repository, options.output))
    except ValueError as error:
        parser.error(str(error))


if __name__ == "__main__":
    main()
