"""Binary STL files."""

from pathlib import Path

import numpy as np

from mpunet.analysis.surfaces import Surface

_HEADER_BYTES = 80
_FACET = np.dtype([("normal", "<f4", 3), ("vertices", "<f4", (3, 3)), ("attributes", "<u2")])


def write_stl(surface: Surface, algorithm_type: str, path: Path) -> None:
    """Write a surface in LPS millimetres, not atomically.

    Args:
        surface: May be empty.
        algorithm_type: How it was segmented, for the header.
        path: The output file.
    """
    corners = surface.vertices[surface.triangles]
    normals = np.cross(corners[:, 1] - corners[:, 0], corners[:, 2] - corners[:, 0])
    facets = np.zeros(len(corners), _FACET)
    facets["normal"] = normals / np.linalg.norm(normals, axis=1, keepdims=True)
    facets["vertices"] = corners
    # Slicer takes the coordinate system from SPACE.
    header = f"MPU-Net, {algorithm_type.lower()}, for research only. UNITS=mm SPACE=LPS"
    with path.open("wb") as file:
        file.write(header.encode().ljust(_HEADER_BYTES) + len(facets).to_bytes(4, "little"))
        file.write(facets.tobytes())
