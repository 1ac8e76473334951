import numpy as np

from mpunet.imaging.volume import Volume
from mpunet_training.auxiliary.pelvis_classifier import cross_validate_classifier, generate_samples


def generate_pelvis(rng):
    """Return a gland with a bright bladder in front and above, and a dark rectum behind."""
    z, y, x = np.ogrid[-30:31:3, -80:81:2, -80:81:2]
    gland = z**2 + y**2 + x**2 < 18**2
    bladder, rectum = (z - 20) ** 2 + (y + 25) ** 2 + x**2 < 22**2, np.hypot(y - 32, x) < 12
    image = 100 + 40 * gland + 150 * bladder - 90 * rectum + rng.normal(0, 8, gland.shape)
    matrix = np.diag([2.0, 2, 3, 1])[:, [2, 1, 0, 3]]
    return Volume(image.astype(np.float32), matrix), Volume(gland, matrix)


def test_cross_validation_recognises_flipped_scans():
    rng, samples = np.random.default_rng(0), []
    for patient in "abcde":
        t2, gland = generate_pelvis(rng)
        samples += generate_samples(patient, {"t2": t2}, gland, rng)
    counts = cross_validate_classifier(samples)
    assert counts["t2"] == {"t2": 5}
    assert counts["flipped_rows"] == {"flipped_rows": 5}
