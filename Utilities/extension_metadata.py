"""The extension's metadata, which the top CMakeLists.txt defines."""

import re
from pathlib import Path

ROOT = Path(__file__).resolve().parents[1]


def read_metadata(cmake_lists: Path = ROOT / "CMakeLists.txt") -> dict[str, str]:
    """Read the extension's metadata.

    Args:
        cmake_lists: The top CMakeLists.txt.

    Returns:
        The project's name as "name", and each EXTENSION_KEY variable as "key".
    """
    text = cmake_lists.read_text(encoding="utf-8")
    variables = re.findall(r'^set\(EXTENSION_(\w+) "(.*)"\)$', text, re.MULTILINE)
    (name,) = re.findall(r"^project\((\w+)\)$", text, re.MULTILINE)
    return {"name": name} | {key.lower(): value for key, value in variables}
