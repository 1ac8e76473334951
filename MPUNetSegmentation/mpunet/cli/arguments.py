"""The arguments that several subcommands share."""

import argparse
import contextlib
import re
from collections.abc import Collection, Sequence
from pathlib import Path
from typing import Any

from mpunet.models.config import RESERVED_KEYS, SEQUENCE_KEY_PATTERN
from mpunet.models.registry import CONFIG_FILE, find_model, list_bundled_models
from mpunet.utils.errors import InputError


def add_device_option(parser: argparse.ArgumentParser) -> None:
    """Add --device to `parser`."""
    parser.add_argument(
        "--device",
        choices=["auto", "cpu", "cuda"],
        default="auto",
        help="auto, the default, takes a CUDA GPU if one works",
    )


def add_model_arguments(parser: argparse.ArgumentParser, **model_options: Any) -> None:
    """Add MODEL, --any-examination, --override-checks and --overwrite to `parser`."""
    model_help = f"{', '.join(list_bundled_models())} or an exported model's path"
    parser.add_argument("model", help=model_help, **model_options)
    parser.add_argument(
        "--any-examination",
        action="store_true",
        help="allow DICOM series of different examinations",
    )
    parser.add_argument(
        "--override-checks",
        action="store_true",
        help="use scans that the input checks would drop or refuse; the result records it",
    )
    parser.add_argument(
        "--overwrite",
        action="store_true",
        help="replace edited outputs and those of another study or model; never a scan",
    )


def add_study_arguments(parser: argparse.ArgumentParser) -> None:
    """Add the model's arguments, STUDY, and an option for each bundled model's sequences.

    The namespace gets `study`, and `sources` with the paths by sequence key.

    Args:
        parser: A subparser, created with `allow_abbrev=False`.
    """
    add_model_arguments(parser, action=_ModelAction)
    parser.add_argument(
        "study", type=Path, nargs="?", help="a directory to search for the sequences, or a 4D file"
    )
    titles = {
        sequence.key: sequence.title
        for name in list_bundled_models()
        for sequence in find_model(name).config.task.sequences
    }
    for key, title in titles.items():
        _add_sequence_option(parser, key, f"the {title} file or DICOM series")
    parser.set_defaults(custom_keys=frozenset())


def add_custom_sequence_options(parser: argparse.ArgumentParser, arguments: Sequence[str]) -> None:
    """Declare the options in `arguments` that can only be a custom model's sequences.

    Args:
        parser: A complete subparser; nothing is added unless it has the study's arguments.
        arguments: The command line.
    """
    if parser.get_default("custom_keys") is None:
        return
    matches = (re.fullmatch(rf"--({SEQUENCE_KEY_PATTERN})(=.*)?", token) for token in arguments)
    keys = {match[1] for match in matches if match} - set(RESERVED_KEYS)
    declared_keys = {key for key in keys if f"--{key}" in parser._option_string_actions}
    # A stored model may name a sequence as a later option is named: that option yields to it.
    yielding_keys = declared_keys & _find_custom_model_keys(arguments)
    for key in yielding_keys:
        action = parser._option_string_actions.pop(f"--{key}")
        action.required = False
    custom_keys = (keys - declared_keys) | yielding_keys
    for key in custom_keys:
        _add_sequence_option(parser, key, argparse.SUPPRESS)
    parser.set_defaults(custom_keys=frozenset(custom_keys))


def _find_custom_model_keys(arguments: Collection[str]) -> set[str]:
    """The model is unknown until parsed, so each argument that could be its path is tried."""
    for token in arguments:
        with contextlib.suppress(InputError, OSError):
            if token.endswith(".json") or Path(token, CONFIG_FILE).is_file():
                return set(find_model(token).config.task.sequence_keys)
    return set()


def _add_sequence_option(parser: argparse.ArgumentParser, key: str, help_text: str) -> None:
    parser.add_argument(
        f"--{key}",
        action=_SequenceAction,
        const=key,
        dest="sources",
        default={},
        type=Path,
        metavar="SCAN",
        help=help_text,
    )


class _SequenceAction(argparse.Action):
    """Collects the sequence options in one dictionary, by key."""

    def __call__(self, parser: Any, namespace: Any, path: Any, option: str | None = None) -> None:
        namespace.sources = namespace.sources | {self.const: path}


class _ModelAction(argparse.Action):
    """Checks the custom sequence options against the model, and lists its own in the help."""

    def __call__(self, parser: Any, namespace: Any, name: Any, option: str | None = None) -> None:
        config = find_model(name).config
        if unknown_keys := sorted(namespace.custom_keys - set(config.task.sequence_keys)):
            parser.error(f"unrecognised arguments: --{' --'.join(unknown_keys)}")
        sequence_options = ", ".join(f"--{key}" for key in config.task.sequence_keys)
        parser.epilog = f"This model takes {sequence_options}."
        namespace.model = name
