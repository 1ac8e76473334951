"""Locating the TOML files that ship with the package."""

from pathlib import Path

from mpunet.utils.errors import InputError

RECIPES_DIRECTORY = Path(__file__).parents[1] / "recipes"
DATASET_CONFIGS_DIRECTORY = RECIPES_DIRECTORY / "datasets"


def list_shipped_names(directory: Path) -> list[str]:
    """Return the sorted names, without the suffix, of the TOML files in `directory`."""
    return sorted(path.stem for path in directory.glob("*.toml"))


def find_config_file(name: str, directory: Path, kind: str) -> Path:
    """Resolve the value of --recipe or --description.

    Args:
        name: The name of a file shipped in `directory`, or a path.
        directory: Contains the shipped files.
        kind: Names the type of file in the error message.

    Returns:
        The path of an existing file.

    Raises:
        InputError: There is no such file.
    """
    shipped_names = list_shipped_names(directory)
    path = directory / f"{name}.toml" if name in shipped_names else Path(name)
    if not path.is_file():
        raise InputError(
            f"'{name}' is not a {kind}: provide {', '.join(shipped_names)} or a TOML file."
        )
    return path
