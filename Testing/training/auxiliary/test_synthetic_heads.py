import numpy as np

from mpunet.io.readers import read_volume
from mpunet_training.auxiliary.synthetic_heads import write_synthetic_heads
from support import toy_data


def test_only_the_generated_heads_have_a_brain_label(phantom, tmp_path):
    volumes, labels = phantom
    for key, volume in {"t1": volumes["t1"], "seg": labels}.items():
        toy_data.write_volume(volume, tmp_path / f"brains/phantom/{key}.nii")
    toy_data.write_plain_dataset(tmp_path / "pelvises", count=1)
    write_synthetic_heads(tmp_path / "brains", tmp_path / "pelvises", tmp_path / "heads")
    has_brain = {
        path.parent.name: bool(np.any(read_volume(path).array))
        for path in (tmp_path / "heads").glob("*/seg.nii")
    }
    negatives = ["body-phantom", *(f"pelvis-case0-{key}" for key in toy_data.SEQUENCES)]
    assert has_brain == dict.fromkeys(negatives, False) | {
        "phantom-t1-0": True,
        "phantom-t1-1": True,
    }
