"""The public example studies, which Slicer's Sample Data module downloads."""

import slicer
from slicer.i18n import tr as _

# By the name of the bundled model that each suits.
SAMPLE_NAMES = {"brain": "MPUNetGlioma", "prostate": "MPUNetProstate"}

_SAMPLES_URL = "https://github.com/lassoan/SlicerMONAIAuto3DSeg/releases/download/TestingData"
# By sample name, the SHA-256 of each file.
_SAMPLES = {
    "MPUNetGlioma": {
        "BraTS-GLI-00001-000-t1n.nii.gz": (
            "e860924b936e301ddeba20409fbb59dde322475cb49328f1b46a9235c792e73e"
        ),
        "BraTS-GLI-00001-000-t1c.nii.gz": (
            "4399faadcc45c8a4541313cdf88aced7d835ed59ac3078d950e0eac293d603f5"
        ),
        "BraTS-GLI-00001-000-t2w.nii.gz": (
            "4cd389cc57d12134a30a898c66532228126b9a7d0600ee578e82a32144528b51"
        ),
        "BraTS-GLI-00001-000-t2f.nii.gz": (
            "82aed8546af5e6d8d94fd91c56227abdcf6120130390d1556c4342a208980604"
        ),
    },
    "MPUNetProstate": {
        "msd-prostate-01-t2.nrrd": (
            "b85b2e145168ea5d4265b3a9f17ec1fbe6de81b23bf833181021fcdbf6816723"
        ),
        "msd-prostate-01-adc.nrrd": (
            "3745533b4bddd6f713d651ae54085fc91f00baab0860f279c8de1960b364ab88"
        ),
    },
}


def register_sample_data() -> None:
    """Add the example studies to the Sample Data module, which downloads them on request."""
    import SampleData

    for name, checksums in _SAMPLES.items():
        SampleData.SampleDataLogic.registerCustomSampleDataSource(
            category="MPU-Net",
            sampleName=name,
            uris=[f"{_SAMPLES_URL}/{file_name}" for file_name in checksums],
            fileNames=list(checksums),
            nodeNames=[file_name.partition(".")[0] for file_name in checksums],
            checksums=[f"SHA256:{checksum}" for checksum in checksums.values()],
        )


def load_sample(model_name: str) -> None:
    """Download a study unless it is cached, and load it. Slicer repaints at each progress message.

    Args:
        model_name: A key of SAMPLE_NAMES.

    Raises:
        ConnectionError: A file could not be downloaded or loaded.
    """
    import SampleData

    name = SAMPLE_NAMES[model_name]
    logic = SampleData.SampleDataLogic(lambda *message: slicer.app.processEvents())
    if len(logic.downloadSamples(name)) < len(_SAMPLES[name]):
        raise ConnectionError(
            _("The sample could not be downloaded from {url}: check the connection.").format(
                url=_SAMPLES_URL
            )
        )
