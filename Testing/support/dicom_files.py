"""Building DICOM images in memory, so that a test can alter them before it writes them."""

import numpy as np
import pydicom
from pydicom import uid


def create_item(**attributes):
    item = pydicom.Dataset()
    item.update(attributes)
    return item


def create_instance(**attributes):
    """Return a dataset with a new SOPInstanceUID, and a patient and study unless provided."""
    defaults = {
        "SOPInstanceUID": uid.generate_uid(),
        "PatientName": "Roe^Jane",
        "PatientID": "P1",
        "StudyInstanceUID": "1.2.3",
    }
    dataset = create_item(**defaults | attributes)
    dataset.file_meta = pydicom.dataset.FileMetaDataset()
    dataset.file_meta.TransferSyntaxUID = uid.ExplicitVRLittleEndian
    dataset.is_little_endian, dataset.is_implicit_VR = True, False  # for pydicom 2
    return dataset


def create_slices(volume, description, **attributes):
    """Return one MR image for each slice of `volume`, as one series."""
    spacing = volume.grid.spacing_mm
    cosines = (volume.index_to_lps[:3, :3] / spacing).T
    shared = {
        "SOPClassUID": uid.MRImageStorage,
        "Modality": "MR",
        "ImageType": ["ORIGINAL", "PRIMARY", "M"],
        "SeriesInstanceUID": uid.generate_uid(),
        "FrameOfReferenceUID": f"{attributes.get('StudyInstanceUID', '1.2.3')}.1",
        "SeriesDescription": description,
        "ImageOrientationPatient": np.r_[cosines[2], cosines[1]].round(7).tolist(),
        "PixelSpacing": spacing[1:].round(6).tolist(),
        "SliceThickness": round(float(spacing[0]), 6),
        "Rows": volume.array.shape[1],
        "Columns": volume.array.shape[2],
        "SamplesPerPixel": 1,
        "PhotometricInterpretation": "MONOCHROME2",
        "BitsAllocated": 16,
        "BitsStored": 16,
        "HighBit": 15,
        "PixelRepresentation": 1,
    }
    return [
        create_instance(
            **shared | attributes,
            InstanceNumber=index + 1,
            ImagePositionPatient=volume.grid.to_lps(np.array([index, 0, 0])).round(5).tolist(),
            PixelData=plane.astype("<i2").tobytes(),
        )
        for index, plane in enumerate(volume.array)
    ]


def create_enhanced_image(slices):
    """Return an Enhanced MR image with `slices` as its frames, in that order."""
    first = slices[0]
    per_frame_keywords = {
        "PlanePositionSequence": ["ImagePositionPatient"],
        "PlaneOrientationSequence": ["ImageOrientationPatient"],
        "PixelValueTransformationSequence": ["RescaleSlope", "RescaleIntercept"],
    }
    frames = []
    for dataset in slices:
        groups = {
            group: [create_item(**{keyword: dataset[keyword].value for keyword in keywords})]
            for group, keywords in per_frame_keywords.items()
            if keywords[0] in dataset
        }
        groups["MRImageFrameTypeSequence"] = [create_item(FrameType=dataset.ImageType)]
        groups["MREchoSequence"] = [create_item(EffectiveEchoTime=dataset.get("EchoTime", 100))]
        frames.append(create_item(**groups))
    moved_keywords = {"PixelSpacing", "EchoTime"}.union(*per_frame_keywords.values())
    attributes = {e.keyword: e.value for e in first if e.keyword not in moved_keywords}
    measures = [create_item(PixelSpacing=first.PixelSpacing)]
    return create_instance(
        **attributes
        | {
            "SOPClassUID": uid.EnhancedMRImageStorage,
            "NumberOfFrames": len(slices),
            "SharedFunctionalGroupsSequence": [create_item(PixelMeasuresSequence=measures)],
            "PerFrameFunctionalGroupsSequence": frames,
            "PixelData": b"".join(dataset.PixelData for dataset in slices),
        }
    )


def write_instances(datasets, directory):
    """Write datasets under the next free numbers in `directory`, and return their paths."""
    directory.mkdir(parents=True, exist_ok=True)
    start = len(list(directory.iterdir()))
    paths = [directory / f"IM{start + index:05}" for index in range(len(datasets))]
    for dataset, path in zip(datasets, paths, strict=True):
        pydicom.dcmwrite(path, dataset, False)
    return paths
