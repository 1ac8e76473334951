"""Finding a model and reading its config."""

import os
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from mpunet.models.config import FORMAT_VERSION, ModelConfig
from mpunet.utils.errors import InputError
from mpunet.utils.serialization import parse_record, read_document

CONFIG_FILE = "model.json"
BUNDLED_DIRECTORY = Path(__file__).parents[1] / "bundled"
AUXILIARY_DIRECTORY = BUNDLED_DIRECTORY / "auxiliary"  # the input stages' own models

ModelName = str | os.PathLike[str]


@dataclass(frozen=True)
class Model:
    """A model on disk.

    Attributes:
        directory: Contains the config and the weights.
        config: The parsed config.
        document: The config as it is stored, without this release's defaults.
    """

    directory: Path
    config: ModelConfig
    document: dict[str, Any]


def list_bundled_models() -> list[str]:
    """Return the sorted names of the bundled segmentation models."""
    return sorted(path.parent.name for path in BUNDLED_DIRECTORY.glob(f"*/{CONFIG_FILE}"))


def find_model(name: ModelName) -> Model:
    """Locate a model and read its config, but not its weights.

    Args:
        name: A bundled model's name, or the path of an exported directory or of its model.json.

    Returns:
        The model.

    Raises:
        InputError: There is no such model, or its config is invalid or of a newer format.
    """
    path = BUNDLED_DIRECTORY / name if name in list_bundled_models() else Path(name).expanduser()
    if path.is_dir():
        path /= CONFIG_FILE
    if not path.is_file():
        raise InputError(
            f"'{name}' is not a model: provide {', '.join(list_bundled_models())} "
            f"or a directory that contains {CONFIG_FILE}."
        )
    document = read_document(path)
    version = document.get("format_version")
    if isinstance(version, int) and version > FORMAT_VERSION:
        raise InputError(
            f"{path} has format_version={version}, newer than {FORMAT_VERSION}: "
            "update SlicerMPUNet."
        )
    config = parse_record(ModelConfig, document, path)
    if not config.weights:
        raise InputError(f"{path} lists no weights: export the model again.")
    return Model(path.parent.resolve(), config, document)
