"""Validated conversion between JSON or TOML documents and dataclasses."""

import dataclasses
import functools
import json
import math
import tomllib
import types
from pathlib import Path
from typing import Any, Literal, Union, cast, get_args, get_origin, get_type_hints

from mpunet.utils.atomic_file import write_atomically
from mpunet.utils.errors import InputError

_TYPE_NAMES = {bool: "true or false", int: "an integer", float: "a number", str: "a string"}
_get_type_hints = functools.cache(get_type_hints)


def read_document(path: Path) -> dict[str, Any]:
    """Read a document without validating its keys.

    Args:
        path: A .toml file; any other suffix is read as JSON.

    Returns:
        The top-level table.

    Raises:
        InputError: The file is unreadable, malformed or not a table.
    """
    loads = tomllib.loads if path.suffix.lower() == ".toml" else json.loads
    try:
        document = loads(path.read_text(encoding="utf-8-sig"))
    except OSError as error:
        raise InputError(f"{path} cannot be read ({error.strerror}): check the path.") from error
    except ValueError as error:
        raise InputError(f"{path} is malformed ({error}): correct it and save as UTF-8.") from error
    if not isinstance(document, dict):
        raise InputError(
            f"{path} must contain a table of keys and values, got {type(document).__name__}."
        )
    return document


def write_record(record: Any, path: Path) -> None:
    """Write a dataclass as JSON, atomically.

    Args:
        record: A dataclass instance.
        path: The output file.

    Raises:
        InputError: `path` cannot be written.
    """
    text = json.dumps(dataclasses.asdict(record), indent=2, ensure_ascii=False)
    with write_atomically(path) as temporary_path:
        temporary_path.write_text(text + "\n", encoding="utf-8")


def read_record[T](record_type: type[T], path: Path) -> T:
    """Read a file into a dataclass.

    Args:
        record_type: The dataclass.
        path: A JSON or TOML file.

    Returns:
        The validated instance.

    Raises:
        InputError: As `read_document` and `parse_record`.
    """
    return parse_record(record_type, read_document(path), path)


def parse_record[T](record_type: type[T], document: object, source: object) -> T:
    """Build a dataclass from a document, by its type annotations.

    Args:
        record_type: The dataclass.
        document: Decoded JSON or TOML.
        source: Names the document in error messages.

    Returns:
        The validated instance.

    Raises:
        InputError: A key is unknown, missing or of the wrong type, or a `require` fails.
    """
    try:
        return cast(T, _convert_value(record_type, document, ""))
    except ValueError as error:
        raise InputError(f"{source}: {error}.") from error


def require(condition: bool, message: str) -> None:
    """State an invariant in a dataclass's `__post_init__`.

    Args:
        condition: The invariant.
        message: Names the key and its value; `parse_record` adds the source and a full stop.

    Raises:
        ValueError: `condition` is false.
    """
    if not condition:
        raise ValueError(message)


def _convert_value(annotation: Any, value: Any, key: str) -> Any:
    origin, arguments = get_origin(annotation), get_args(annotation)
    if annotation is Any:
        return value
    if origin in (types.UnionType, Union):
        return None if value is None else _convert_value(arguments[0], value, key)
    if origin is Literal:
        require(value in arguments, f"'{key}' must be one of {list(arguments)}, got {value!r}")
        return value
    if origin is tuple:
        require(isinstance(value, list | tuple), f"'{key}' must be a list, got {value!r}")
        item_types = arguments[:1] * len(value) if arguments[-1] is ... else arguments
        require(
            len(value) == len(item_types),
            f"'{key}' must have {len(item_types)} values, got {len(value)}",
        )
        return tuple(
            _convert_value(item_type, item, key)
            for item_type, item in zip(item_types, value, strict=True)
        )
    if origin is dict or dataclasses.is_dataclass(annotation):
        require(isinstance(value, dict), f"'{key}' must be a table of keys, got {value!r}")
        if origin is dict:
            return {
                name: _convert_value(arguments[1], item, f"{key}.{name}")
                for name, item in value.items()
            }
        return _convert_table(annotation, value, f"{key}." if key else "")
    if annotation is float and type(value) is int:
        return float(value)
    valid = type(value) is annotation and (annotation is not float or math.isfinite(value))
    require(valid, f"'{key}' must be {_TYPE_NAMES[annotation]}, got {value!r}")
    return value


def _convert_table(record_type: Any, table: dict[str, Any], prefix: str) -> Any:
    hints = _get_type_hints(record_type)
    for name in table:
        require(name in hints, f"unknown key '{prefix}{name}' (known: {', '.join(hints)})")
    for field in dataclasses.fields(record_type):
        required = field.default is field.default_factory is dataclasses.MISSING
        require(not required or field.name in table, f"the key '{prefix}{field.name}' is missing")
    return record_type(
        **{name: _convert_value(hints[name], item, prefix + name) for name, item in table.items()}
    )
