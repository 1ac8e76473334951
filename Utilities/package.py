"""Build the archives that the Extension Manager's "Install from file" takes."""

import argparse
import zipfile
from pathlib import Path

from extension_metadata import ROOT, read_metadata

MODULE_DIRECTORY = ROOT / "MPUNetSegmentation"
SLICER_VERSIONS = ("5.10", "5.12")

_MODULE_FILE_SUFFIXES = (".py", ".json", ".md", ".npz", ".png", ".safetensors", ".ui")


def list_module_files() -> list[Path]:
    """Return the files to install. The module's CMakeLists.txt selects the same ones."""
    return sorted(
        path for path in MODULE_DIRECTORY.rglob("*") if path.suffix in _MODULE_FILE_SUFFIXES
    )


def build_archive(output_directory: Path, version: str, macos_revision: int | None = None) -> Path:
    """Build one archive.

    Args:
        output_directory: Created if necessary.
        version: Slicer's major and minor version, such as "5.12".
        macos_revision: `slicer.app.revision` for macOS; None for Linux and Windows.

    Returns:
        The archive's path.
    """
    metadata = read_metadata()
    name = metadata.pop("name")
    root_name = f"{name}-Slicer-{version}-" + (
        f"macos-{macos_revision}" if macos_revision else "linux-windows"
    )
    install_prefix = (
        f"{root_name}/Slicer.app/Contents/Extensions-{macos_revision}/{name}"
        if macos_revision
        else root_name
    )
    s4ext_fields = {"scm": "NA", "scmurl": "NA", "scmrevision": "NA", "enabled": "1"} | metadata
    output_directory.mkdir(parents=True, exist_ok=True)
    path = output_directory / f"{root_name}.zip"
    with zipfile.ZipFile(path, "w", zipfile.ZIP_DEFLATED) as archive:
        # Slicer takes the name of the root directory from the first entry.
        archive.mkdir(root_name, mode=0o755)
        archive.writestr(
            f"{install_prefix}/share/Slicer-{version}/{name}.s4ext",
            "".join(f"{key} {value}\n" for key, value in s4ext_fields.items() if value),
        )
        archive.write(ROOT / "LICENSE", f"{install_prefix}/share/Slicer-{version}/LICENSE")
        for file in list_module_files():
            relative_path = file.relative_to(MODULE_DIRECTORY).as_posix()
            archive.write(
                file, f"{install_prefix}/lib/Slicer-{version}/qt-scripted-modules/{relative_path}"
            )
    return path


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument(
        "-o", "--output", type=Path, required=True, help="directory for the archives"
    )
    parser.add_argument("--slicer", choices=SLICER_VERSIONS, help="one version (default: both)")
    parser.add_argument(
        "--macos-revision", type=int, help="build for macOS; slicer.app.revision gives the number"
    )
    options = parser.parse_args()
    if options.macos_revision and not options.slicer:
        parser.error(f"--macos-revision {options.macos_revision} needs its version: add --slicer")
    for version in [options.slicer] if options.slicer else SLICER_VERSIONS:
        print(build_archive(options.output, version, options.macos_revision))


if __name__ == "__main__":
    main()
