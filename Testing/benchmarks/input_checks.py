"""The input checks' error rates and cost, and the glioma model's false positives.

The classifiers' cross-validation is printed by the commands that fit them.
`tumor_free` needs CASES/brain-tumor-free, from `mpunet_training.auxiliary.tumor_free_cases`.
"""

import time
from collections import Counter, defaultdict

import numpy as np

from benchmarks.common import find_scan_files, index_benchmarks, list_test_cases, parse_options
from benchmarks.volumes import read_volumes
from mpunet import InputError, Segmenter
from mpunet.anatomy.brain.extraction import extract_brain
from mpunet.anatomy.brain.preparation import COARSE_SPACING_MM, register_sequences
from mpunet.anatomy.input_stage import prepare_study
from mpunet.imaging.resampling import resample_isotropic, sample_mask_points
from mpunet.models.registry import find_model
from mpunet.transforms.input_validation import sanitize_study
from mpunet.utils.process import tune_allocator
from mpunet_training.auxiliary.simulation import simulate_thick_slices
from support.studies import create_study, mirror_volume, translate_volume

MAX_FALSE_POSITIVE_ML = 0.5


def run_matching_trials(volumes, brain, other_volumes, index):
    """Yield (trial, is_correct) for one case; `index` selects the faulty sequence and thickness."""
    rng, points = np.random.default_rng(index), sample_mask_points(brain.binary)
    thick = {key: simulate_thick_slices(volume, rng) for key, volume in volumes.items()}

    def list_mismatches(scans):
        _, registrations = register_sequences(scans, "t1ce", brain, points)
        return [key for key, registration in registrations.items() if not registration.is_match]

    yield "as scanned", not list_mismatches(volumes)
    yield "thick slices", not list_mismatches(thick)
    key, is_thick = ("t1", "t2", "flair")[index % 3], index % 4 >= 2
    if index % 2:
        trial, faulty = "mirrored", mirror_volume(volumes[key])
    else:
        shift = volumes[key].grid.centre_lps - other_volumes[key].grid.centre_lps
        trial, faulty = "other patient", translate_volume(other_volumes[key], shift)
    if is_thick:
        faulty = simulate_thick_slices(faulty, rng)
    yield trial, key in list_mismatches((thick if is_thick else volumes) | {key: faulty})


def measure_matching(options):
    config, counts = find_model("brain").config, defaultdict(Counter)

    def read_coarse_volumes(case):
        study = create_study(read_volumes(case))
        volumes = sanitize_study(study, config.task, "t1ce", config.preprocessing)[0].volumes
        return {key: resample_isotropic(v, COARSE_SPACING_MM) for key, v in volumes.items()}

    cases = sorted((options.cases / "brain").glob("*/*"))
    previous = read_coarse_volumes(cases[-1])
    for index, case in enumerate(cases):
        volumes = read_coarse_volumes(case)
        brain = extract_brain(volumes["t1ce"])
        for trial, is_correct in run_matching_trials(volumes, brain, previous, index):
            counts[trial]["correct" if is_correct else "wrong"] += 1
        previous = volumes
    for trial, count in counts.items():
        print(f"{trial}: {dict(count)}")


def measure_good_studies(options):
    """Segment every case, and list those that are refused or lose a sequence."""
    for model_name in ("brain", "prostate"):
        segmenter, cases = Segmenter(model_name), sorted(options.cases.glob(f"{model_name}/*/*"))
        for case in cases:
            try:
                causes = segmenter.segment_scans(create_study(read_volumes(case))).dropped_sequences
            except InputError as error:
                causes = {"study": str(error)}
            if causes:
                print(case.name, causes)
        print(f"{model_name}: {len(cases)} cases")


def measure_tumor_free(options):
    segmenter, volumes_ml = Segmenter("brain"), defaultdict(list)
    config = segmenter.model.config
    subsets = [tuple(config.task.sequence_keys), *(c.sequences for c in config.combinations)]
    for case in sorted((options.cases / "brain-tumor-free").iterdir()):
        study = create_study(read_volumes(case))
        for subset in subsets:
            try:  # overriding the checks would also lift the subset's filter
                result = segmenter.segment_scans({key: study[key] for key in subset})
            except InputError as error:
                print(case.name, subset, "is refused:", error)
                continue
            volumes_ml[subset].append(result.cropped_labels.nonzero_ml)
    for subset, values in volumes_ml.items():
        count = sum(value < MAX_FALSE_POSITIVE_ML for value in values)
        print(f"{', '.join(subset)}: {count} of {len(values)} empty, at most {max(values):.1f} mL")


def measure_time(options):
    """Compare the CPU time of the input stage with that of a warm run from files."""
    for model_name in ("brain", "prostate"):
        segmenter, stage_seconds, run_seconds = Segmenter(model_name), 0, 0
        cases = list_test_cases(options, model_name)[:5]
        segmenter.segment(**find_scan_files(cases[0]))
        for case in cases:
            start_time = time.process_time()
            study = segmenter.segment(**find_scan_files(case)).study
            run_end_time = time.process_time()
            prepare_study(study, segmenter.model.config)
            stage_seconds += time.process_time() - run_end_time
            run_seconds += run_end_time - start_time
        print(f"{model_name}: {stage_seconds / len(cases):.2f} of {run_seconds / len(cases):.2f} s")


if __name__ == "__main__":
    tune_allocator()
    benchmarks = index_benchmarks(
        measure_matching, measure_good_studies, measure_tumor_free, measure_time
    )
    options = parse_options(__doc__, benchmarks)
    for name in options.only:
        benchmarks[name](options)
