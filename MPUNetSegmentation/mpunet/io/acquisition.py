"""Reading the acquisition of a scan that another program has loaded. It needs no nibabel."""

from pathlib import Path

from mpunet.imaging.study import Acquisition
from mpunet.io.bids import read_sidecar
from mpunet.io.dicom.headers import read_file_header
from mpunet.io.formats import get_image_suffix


def read_acquisition(path: Path) -> Acquisition | None:
    """Read a DICOM file's header, or an image file's JSON sidecar.

    Args:
        path: Any file.

    Returns:
        The acquisition (of an enhanced image's first frame); None if there is none to read.
    """
    try:
        if get_image_suffix(path):
            return read_sidecar(path).acquisition
        header = read_file_header(str(path))
    except OSError:
        return None
    return header.frames[0].shared.acquisition if header else None
