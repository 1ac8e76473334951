import numpy as np
import pydicom
import pytest
import SimpleITK as sitk

from mpunet import InputError
from mpunet.analysis.label_mapping import match_segment
from mpunet.analysis.labelled_case import compute_label_digest
from mpunet.imaging.itk import to_itk_image
from mpunet.imaging.resampling import resample_labels
from mpunet.imaging.study import DicomStudyId, Scan
from mpunet.imaging.volume import Volume
from mpunet.io.label_readers import read_labels
from mpunet.io.nifti import write_nifti
from mpunet.models.config import Label
from mpunet.models.registry import find_model
from support.exports import create_nested_labels
from support.studies import map_voxels, permute_axes, translate_volume, write_dicom_series

BRAIN, PROSTATE = find_model("brain"), find_model("prostate")
LABELS = create_nested_labels()
STUDY = {"t1ce": Scan("<t1ce>", LABELS, dicom_study_id=DicomStudyId("P1", "1.2.3"))}
NAMES = {label.value: label.name for label in BRAIN.config.task.labels}
CORNER = np.zeros(LABELS.array.shape, bool)
CORNER[:2, :3, :3] = True


def select(*values):
    return np.isin(LABELS.array, values)


def create_model_segments(**fields):
    return [
        {"Name": name, "ID": f"MPUNet_{value}", "mask": select(value), **fields}
        for value, name in NAMES.items()
    ]


@pytest.fixture
def read_label_map(tmp_path):
    def read(volume, model=BRAIN, study=STUDY, **options):
        write_nifti(volume, tmp_path / "labels.nii.gz")
        return read_labels(tmp_path / "labels.nii.gz", model, study, **options)

    return read


@pytest.fixture
def read_segments(tmp_path):
    """Writes each segment as a layer, without Layer and LabelValue unless they are provided."""

    def read(segments, model=BRAIN, study=STUDY, **options):
        layers = [Volume(s["mask"].astype(np.uint8), LABELS.index_to_lps) for s in segments]
        image = sitk.Compose([to_itk_image(layer) for layer in layers])
        for index, segment in enumerate(segments):
            for name in segment.keys() - {"mask"}:
                image.SetMetaData(f"Segment{index}_{name}", segment[name])
        sitk.WriteImage(image, tmp_path / "labels.seg.nrrd")
        return read_labels(tmp_path / "labels.seg.nrrd", model, study, **options)

    return read


@pytest.mark.parametrize("seed", range(6))
def test_label_map_is_independent_of_voxel_order_and_type(read_label_map, seed):
    stored = permute_axes(LABELS, np.random.default_rng(seed))
    dtype = (np.uint8, np.int16, np.float32)[seed % 3]
    saved = read_label_map(map_voxels(stored, lambda array: array.astype(dtype)))
    np.testing.assert_array_equal(saved.labels.array, LABELS.array)
    assert (saved.origin, saved.warnings) == ("unknown", ())


def test_label_map_on_a_finer_grid_is_resampled(read_label_map):
    grid = LABELS.grid.get_covering_grid(LABELS.grid.spacing_mm / 3)
    saved = read_label_map(Volume(resample_labels(LABELS, grid), grid.index_to_lps))
    assert np.mean(saved.labels.array == LABELS.array) > 0.999


def test_undeclared_value_is_refused(read_label_map):
    with pytest.raises(InputError, match=r"value 4.*--count-as 4=LABEL"):
        read_label_map(map_voxels(LABELS, lambda array: np.where(array == 3, 4, array)))


def test_declared_convention_is_applied(read_label_map):
    stored = map_voxels(LABELS, lambda array: np.array([0, 2, 1, 4], np.uint8)[array])
    saved = read_label_map(stored, count_as={1: "edema", "2": 1, 4: "Enhancing Tumor"})
    np.testing.assert_array_equal(saved.labels.array, LABELS.array)


@pytest.mark.parametrize(
    ("count_as", "message"), [({4: "cavity"}, "no label of"), ({"cavity": 1}, "assign a value")]
)
def test_invalid_assignment_is_refused(read_label_map, count_as, message):
    with pytest.raises(InputError, match=message):
        read_label_map(LABELS, count_as=count_as)


@pytest.mark.parametrize("factor", [0.5, np.nan])
def test_non_integer_value_is_refused(read_label_map, factor):
    with pytest.raises(InputError, match="not an integer"):
        read_label_map(map_voxels(LABELS, lambda array: array * np.float32(factor)))


def test_undivided_value_gives_one_segment(read_label_map):
    saved = read_label_map(map_voxels(LABELS, lambda array: (array > 0) * np.uint8(5)))
    assert saved.segments == (BRAIN.config.undivided,)


def test_undivided_value_beside_parts_is_refused(read_label_map):
    with pytest.raises(InputError, match="mixes the undivided"):
        read_label_map(map_voxels(LABELS, lambda array: np.where(array == 2, 5, array)))


def test_binary_mask_causes_a_warning(read_label_map):
    saved = read_label_map(map_voxels(LABELS, lambda array: np.minimum(array, 1)))
    assert [warning.code for warning in saved.warnings] == ["binary_label_map"]


def test_empty_label_map_keeps_all_segments(read_label_map):
    saved = read_label_map(map_voxels(LABELS, np.zeros_like))
    assert saved.segments == BRAIN.config.task.labels
    assert not saved.labels.array.any()


def test_labels_outside_the_scan_are_refused(read_label_map):
    with pytest.raises(InputError, match="outside <t1ce>"):
        read_label_map(translate_volume(LABELS, (20, 0, 0)))


def test_reference_is_the_scan_with_the_labels_grid(read_label_map):
    study = {"t1ce": Scan("<t1ce>", translate_volume(LABELS, (0.4, 0, 1))), "t2": STUDY["t1ce"]}
    assert read_label_map(LABELS, study=study).reference == "t2"


def test_layers_are_merged(read_segments):
    np.testing.assert_array_equal(read_segments(create_model_segments()).labels.array, LABELS.array)


def test_renamed_segment_keeps_its_label(read_segments):
    segments = create_model_segments()
    segments[1]["Name"] = "Ödem"
    np.testing.assert_array_equal(read_segments(segments).labels.array, LABELS.array)


def test_exact_name_outranks_a_normalised_one():
    labels = [Label(1, "Gd+", (0, 0, 0)), Label(2, "Gd-", (0, 0, 0))]
    assert match_segment("", "gd-", {}, labels) == 2


def test_segments_of_another_model_are_refused(read_segments):
    with pytest.raises(InputError, match="no segment named"):
        read_segments(create_model_segments(), PROSTATE, {"t2": STUDY["t1ce"]})


def test_nested_regions_are_decoded(read_segments):
    regions = {"enhancing_tumor": (3,), "Whole Tumor": (1, 2, 3), "tumour core": (1, 3)}
    saved = read_segments([{"Name": name, "mask": select(*v)} for name, v in regions.items()])
    np.testing.assert_array_equal(saved.labels.array, LABELS.array)


def test_incomplete_regions_are_refused(read_segments):
    regions = {"Whole tumour": (1, 2, 3), "Enhancing tumour": (3,)}
    with pytest.raises(InputError, match="mixes regions"):
        read_segments([{"Name": name, "mask": select(*v)} for name, v in regions.items()])


@pytest.mark.parametrize("name", ["Whole tumour", "Whole tumour (region)", "Whole tumour + 5 mm"])
def test_derived_segment_is_ignored(read_segments, name):
    derived = {"Name": name, "Tags": "DICOM.SegmentAlgorithmName:MPU-Net|", "mask": select(1, 2, 3)}
    saved = read_segments([*create_model_segments(), derived])
    np.testing.assert_array_equal(saved.labels.array, LABELS.array)
    assert saved.extra_segments == saved.warnings == ()


def test_added_segment_is_kept_apart_with_a_warning(read_segments):
    added = {"Name": "Biopsy + 5 mm", "mask": CORNER, "Color": "1 0 0.2"}
    saved = read_segments([*create_model_segments(), added])
    np.testing.assert_array_equal(saved.labels.array, LABELS.array)
    (extra,) = saved.extra_segments
    assert (extra.label.color, extra.mask.array.sum()) == ((255, 0, 51), CORNER.sum())
    assert [warning.code for warning in saved.warnings] == ["uncounted_segment"]


@pytest.mark.parametrize(
    ("tags", "count_as"), [("MPUNet.Label:2|", None), ("", {"segment 4": "Oedema"})]
)
def test_assigned_segment_overrides_the_models(read_segments, tags, count_as):
    added = {"Name": "Segment_4", "Tags": tags, "mask": CORNER | select(3)}
    saved = read_segments([added, *create_model_segments()], count_as=count_as)
    np.testing.assert_array_equal(saved.labels.array, np.where(added["mask"], 2, LABELS.array))


def test_assignment_of_an_absent_segment_is_refused(read_segments):
    with pytest.raises(InputError, match="no segment 'Segment_9'"):
        read_segments(create_model_segments(), count_as={"Segment_9": 2})


def test_overlapping_zones_are_refused(read_segments):
    zones = {"Peripheral zone": (2, 3), "Transition zone": (1, 3)}
    segments = [{"Name": name, "mask": select(*values)} for name, values in zones.items()]
    with pytest.raises(InputError, match="overlaps"):
        read_segments(segments, PROSTATE, {"t2": STUDY["t1ce"]})


def test_invalid_layer_is_refused(read_segments):
    with pytest.raises(InputError, match="invalid Layer"):
        read_segments(create_model_segments(Layer="7"))


@pytest.mark.parametrize(
    ("tags", "origin"),
    [
        (f"MPUNet.Digest:{compute_label_digest(LABELS)}|", "automatic"),
        (f"MPUNet.Digest:{compute_label_digest(LABELS)}|MPUNet.Model:other|", "unknown"),
        ("MPUNet.Digest:0123|DICOM.SegmentAlgorithmType:AUTOMATIC|", "edited"),
        ("DICOM.SegmentAlgorithmName:MPU-Net|DICOM.SegmentAlgorithmType:SEMIAUTOMATIC|", "edited"),
        ("DICOM.SegmentAlgorithmName:MPU-Net|DICOM.SegmentAlgorithmType:AUTOMATIC|", "unknown"),
    ],
)
def test_origin_needs_evidence(read_segments, tags, origin):
    assert read_segments(create_model_segments(Tags=tags)).origin == origin


@pytest.fixture
def write_highdicom_seg(tmp_path):
    """Writes a Segmentation without its empty frames, by another implementation than ours."""
    highdicom = pytest.importorskip("highdicom")
    code = pydicom.sr.coding.Code("85756007", "SCT", "Tissue")

    def write(array, segmentation_type="BINARY", study_uid="1.2.3"):
        keywords = ["PatientBirthDate", "PatientSex", "AccessionNumber"]
        keywords += ["StudyID", "StudyDate", "StudyTime"]
        write_dicom_series(LABELS, tmp_path / "t1ce", "T1 +C", study_uid, **dict.fromkeys(keywords))
        slices = sorted(
            map(pydicom.dcmread, (tmp_path / "t1ce").iterdir()),
            key=lambda dataset: LABELS.grid.to_index(np.array(dataset.ImagePositionPatient))[0],
        )
        descriptions = [
            highdicom.seg.SegmentDescription(value, name, code, code, "MANUAL")
            for value, name in NAMES.items()
        ]
        identifiers = highdicom.UID(), 1, highdicom.UID(), 1, "maker", "model", "1", "1"
        highdicom.seg.Segmentation(
            slices, array, segmentation_type, descriptions, *identifiers
        ).save_as(tmp_path / "SEG0001")
        return tmp_path / "SEG0001"

    return write


@pytest.mark.parametrize("segmentation_type", ["BINARY", "FRACTIONAL", "LABELMAP"])
@pytest.mark.parametrize("slices", [slice(None), slice(None, None, 2), slice(7, 8)])
def test_dicom_seg_is_placed_on_its_slices(write_highdicom_seg, segmentation_type, slices):
    array = np.zeros_like(LABELS.array)
    array[slices] = LABELS.array[slices]
    saved = read_labels(write_highdicom_seg(array, segmentation_type), BRAIN, STUDY)
    np.testing.assert_array_equal(saved.labels.array, array)


def test_dicom_seg_of_another_study_is_refused(write_highdicom_seg):
    with pytest.raises(InputError, match="different examinations"):
        read_labels(write_highdicom_seg(LABELS.array, study_uid="1.2.4"), BRAIN, STUDY)


@pytest.mark.parametrize("fraction", [0, 0.01, 0.1, 0.5, 0.99])
def test_truncated_dicom_seg_is_refused(write_highdicom_seg, fraction):
    path = write_highdicom_seg(LABELS.array)
    path.write_bytes(path.read_bytes()[: int(fraction * path.stat().st_size)])
    with pytest.raises(InputError, match=r"truncated|not a label file"):
        read_labels(path, BRAIN, STUDY)


def test_oversized_dicom_seg_is_refused_from_its_header(write_highdicom_seg):
    path = write_highdicom_seg(LABELS.array)
    dataset = pydicom.dcmread(path)
    dataset.Rows = dataset.Columns = 60_000
    dataset.save_as(path)
    with pytest.raises(InputError, match="over the limit"):
        read_labels(path, BRAIN, STUDY)


def test_dicom_image_is_refused(tmp_path):
    write_dicom_series(LABELS, tmp_path, "T1 +C")
    with pytest.raises(InputError, match="Modality=MR"):
        read_labels(next(tmp_path.iterdir()), BRAIN, STUDY)
