"""Simulating scans as clinics and other programs store them, and comparing results."""

import itertools

import numpy as np
import pydicom
from pydicom.uid import ExplicitVRLittleEndian, MRImageStorage, generate_uid
from scipy import ndimage
from scipy.spatial.transform import Rotation

from mpunet.anatomy.input_stage import validate_and_align_study
from mpunet.imaging.resampling import resample_labels, resample_volume
from mpunet.imaging.study import Scan
from mpunet.imaging.volume import Grid, Volume
from mpunet.models.registry import find_model

BRAIN_REGIONS = ((1, 2, 3, 5), (1, 3), (3,))
PROSTATE_ZONES = ((1,), (2,))


def create_study(volumes):
    """Wrap volumes as scans, which messages call "<key>"."""
    return {key: Scan(f"<{key}>", volume) for key, volume in volumes.items()}


def align_volumes(volumes, model_name):
    """Run a model's input stage, and return the AlignedStudy."""
    config = find_model(model_name).config
    task = config.task
    return validate_and_align_study(
        create_study(volumes), task, task.reference, config.preprocessing
    )


def build_sequence_options(paths):
    """Return the command-line options for paths by sequence key, without the ground truth."""
    return [
        token for key, path in paths.items() if key != "seg" for token in (f"--{key}", str(path))
    ]


def compute_region_dice(first, second, regions=BRAIN_REGIONS):
    """Return the Dice of two label maps for each region, in patient space."""
    resampled = resample_labels(second, first.grid)
    masks = [(np.isin(first.array, values), np.isin(resampled, values)) for values in regions]
    return [(2 * np.sum(a & b) + 1e-9) / (a.sum() + b.sum() + 1e-9) for a, b in masks]


def map_voxels(volume, function):
    """Return a volume with the same geometry and the array `function(volume.array)`."""
    return Volume(function(volume.array), volume.index_to_lps)


def translate_volume(volume, shift_lps):
    transform = np.eye(4)
    transform[:3, 3] = shift_lps
    return volume.apply_transform(transform)


def mirror_volume(volume):
    """Return the scan with left and right exchanged, under the same header."""
    return map_voxels(volume.to_canonical(), lambda array: array[..., ::-1])


def truncate_volume(volume, fraction):
    """Return the lower slices, which hold `fraction` of the nonzero voxels."""
    volume = volume.to_canonical()
    cumulative = np.cumsum(np.count_nonzero(volume.array, axis=(1, 2)))
    slice_count = np.searchsorted(cumulative, fraction * cumulative[-1])
    return map_voxels(volume, lambda array: array[:slice_count])


def apply_coil_gain(volume):
    """Return the scan with a gain that doubles every 180 mm towards the front."""
    row = volume.index_to_lps[1]
    posterior_mm = np.tensordot(row[:3], np.indices(volume.array.shape), 1) + row[3]
    return map_voxels(volume, lambda array: np.float32(array * 2 ** (-posterior_mm / 180)))


def create_test_object(rod_intensity):
    """Return a scan of a water-filled sphere of a brain's size, with a grid of rods."""
    z, y, x = np.ogrid[-90:90:3, -100:100:2, -100:100:2]
    image = np.where((y % 16 > 2) | (x % 16 > 2), 800, rod_intensity) * (z**2 + y**2 + x**2 < 72**2)
    noise = np.random.default_rng(rod_intensity).normal(0, 15, image.shape)
    return Volume(np.abs(image + noise), np.diag([2.0, 2, 3, 1])[:, [2, 1, 0, 3]])


def permute_axes(volume, rng):
    """Return the same scan with its axes permuted and flipped."""
    order = rng.permutation(3)
    array, matrix = volume.array.transpose(order), volume.index_to_lps[:, [*order, 3]]
    for axis in np.flatnonzero(rng.random(3) < 0.5):
        array, flip = np.flip(array, axis), np.eye(4)
        flip[axis, [axis, 3]] = -1, array.shape[axis] - 1
        matrix = matrix @ flip
    return Volume(np.ascontiguousarray(array), matrix)


def sample_rigid_transform(rng, centre, mm, degrees):
    """Return a shift of `mm` and a rotation of `degrees` about `centre`, in random directions."""
    shift, axis = (vector / np.linalg.norm(vector) for vector in rng.normal(size=(2, 3)))
    transform = np.eye(4)
    transform[:3, :3] = Rotation.from_rotvec(axis * degrees, degrees=True).as_matrix()
    transform[:3, 3] = centre + shift * mm - transform[:3, :3] @ centre
    return transform


def simulate_clinical_scan(volume, rng, mm=5, degrees=4):
    """Return 5 mm slices on a tilted grid, after a head motion of `mm` and `degrees`."""
    volume = volume.to_canonical()
    grid = volume.grid.get_covering_grid(1.0)
    grid = Grid(grid.shape, sample_rigid_transform(rng, grid.centre_lps, 0, 10) @ grid.index_to_lps)
    slices = ndimage.uniform_filter1d(resample_volume(volume, grid), 5, axis=0)[2::5]
    thick_to_thin = np.diag([5.0, 1, 1, 1])
    thick_to_thin[0, 3] = 2
    transform = sample_rigid_transform(rng, grid.centre_lps, mm, degrees)
    return Volume(np.rint(slices).astype(np.int16), transform @ grid.index_to_lps @ thick_to_thin)


def mirror_healthy_hemisphere(volumes, ground_truth):
    """Return the hemisphere without tumour beside its mirror image; None if both have some."""
    ground_truth = ground_truth.to_canonical()
    grid = ground_truth.grid
    arrays = {key: resample_volume(volume, grid) for key, volume in volumes.items()}
    midline = round(ndimage.center_of_mass(arrays["t1ce"] != 0)[2])
    columns, has_tumour = np.arange(grid.shape[2]), ground_truth.array.any((0, 1))
    # Tumours displace the midline, so the mirror plane may be slightly off centre.
    for offset, side in itertools.product(range(7), (-1, 1)):
        plane = midline + side * offset
        indices = np.clip(plane + side * np.abs(columns - plane), 0, columns[-1])
        if not has_tumour[indices].any():
            return {key: Volume(a[..., indices], grid.index_to_lps) for key, a in arrays.items()}
    return None


def write_dicom_series(volume, directory, description, study_uid="1.2.3", **attributes):
    """Write a volume as DICOM slices, whose file names are not in slice order."""
    directory.mkdir(parents=True, exist_ok=True)
    series_uid, spacing = generate_uid(), volume.grid.spacing_mm
    cosines = (volume.index_to_lps[:3, :3] / spacing).T
    for index, plane in enumerate(volume.array):
        position = volume.grid.to_lps(np.array([index, 0, 0]))
        dataset = pydicom.Dataset()
        dataset.update(
            {
                "SOPClassUID": MRImageStorage,
                "SOPInstanceUID": generate_uid(),
                "Modality": "MR",
                "PatientName": "Roe^Jane",
                "PatientID": "P1",
                "StudyInstanceUID": study_uid,
                "SeriesInstanceUID": series_uid,
                "FrameOfReferenceUID": f"{study_uid}.1",
                "SeriesDescription": description,
                "ImagePositionPatient": position.round(5).tolist(),
                "ImageOrientationPatient": np.r_[cosines[2], cosines[1]].round(7).tolist(),
                "PixelSpacing": spacing[1:].round(6).tolist(),
                "SliceThickness": round(float(spacing[0]), 6),
                "Rows": plane.shape[0],
                "Columns": plane.shape[1],
                "SamplesPerPixel": 1,
                "PhotometricInterpretation": "MONOCHROME2",
                "BitsAllocated": 16,
                "BitsStored": 16,
                "HighBit": 15,
                "PixelRepresentation": 1,
                "PixelData": plane.astype("<i2").tobytes(),
            }
            | attributes
        )
        dataset.file_meta = pydicom.dataset.FileMetaDataset()
        dataset.file_meta.TransferSyntaxUID = ExplicitVRLittleEndian
        dataset.is_little_endian, dataset.is_implicit_VR = True, False  # for pydicom 2
        pydicom.dcmwrite(directory / f"IM{series_uid[-6:]}{index * 37 % 1000}", dataset, False)
