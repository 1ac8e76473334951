"""Loading a study from a directory, a 4D file, paths or SimpleITK images."""

import os
from collections.abc import Mapping
from pathlib import Path

import SimpleITK as sitk

from mpunet.imaging.itk import get_itk_channels, get_itk_grid
from mpunet.imaging.study import Scan, Study
from mpunet.imaging.volume import Volume
from mpunet.models.config import ModelConfig
from mpunet.models.sequences import check_sequences
from mpunet.utils.errors import InputError

Source = str | os.PathLike[str] | sitk.Image


def load_study(
    study: str | os.PathLike[str] | None, sources: Mapping[str, Source], config: ModelConfig
) -> Study:
    """Load the scans that a model takes.

    Args:
        study: A directory to search for the sequences, a 4D file, or None.
        sources: Paths or SimpleITK images by sequence key; they override those in `study`.
        config: The model's config.

    Returns:
        The scans by sequence key.

    Raises:
        InputError: A source is invalid, or a sequence is missing or ambiguous.
    """
    if study is None:
        check_sequences(sources, config)
    scans, paths = {}, {}
    for key, source in sources.items():
        if isinstance(source, sitk.Image):
            scans[key] = _convert_image(key, source)
        elif isinstance(source, str | os.PathLike):
            paths[key] = Path(source).expanduser()
        else:
            raise InputError(
                f"{key} is a {type(source).__name__}: provide a path or a SimpleITK image."
            )
    if study is None and not paths:
        return scans
    # Imported here because Slicer, which passes arrays, lacks the file readers' packages.
    from mpunet.io.discovery import read_study

    study_path = None if study is None else Path(study).expanduser()
    return read_study(study_path, paths, list(scans), config) | scans


def _convert_image(key: str, image: sitk.Image) -> Scan:
    arrays = get_itk_channels(image)
    if len(arrays) != 1 or arrays.dtype.kind not in "iuf":
        raise InputError(
            f"The {key} image has {len(arrays)} channel(s) of type {arrays.dtype}: "
            "provide one grey-scale 3D scan."
        )
    return Scan(f"The {key} image", Volume(arrays[0], get_itk_grid(image).index_to_lps))
