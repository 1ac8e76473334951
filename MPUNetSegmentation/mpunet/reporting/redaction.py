"""Keeping a DICOM patient's name out of free text.

A name can be abbreviated, misspelt or transliterated, so searching for it is not enough: only
words that are known to be harmless are kept.
"""

import re
from collections.abc import Iterable

MASK = "*"

_WORD = re.compile(r"[^\W\d_]+")
_LONG_NUMBER = re.compile(r"\d{5,}")  # a record number or a date
_DATE = re.compile(r"\d{1,4}[-_./ ]\d{1,2}[-_./ ]\d{2,4}")
_MR_TERMS = frozenset(
    re.findall(
        r"\w+",
        """
        t st et w wi d c b n e s x p r l f mm mr mri ct pd adc dadc dwi dw dti swi tof flair
        tirm stir apparent diffusion diff coefficient trace tracew dark fluid perfusion dyn dce map
        se tse fse frfse gre ffe tfe epi ep ir fl tfl spc space cube vista vibe haste ssfse blade
        propeller mprage mpr mp rage spgr fspgr bravo dixon fs fatsat spair spir sense iso hr
        ax axial tra trans transverse sag sagittal cor coronal obl oblique
        ce gd gad gado gadolinium km contrast pre post native
        brain head prostate pelvis localizer localiser loc scout survey report derived reformat
        repeat rpt thin thick echo te magnitude phase series volume of run acq nii gz nrrd mha
        """,
    )
)
_CASE_TERMS = frozenset(
    re.findall(
        r"\w+",
        """
        case patient subject sub study exam scan session ses visit timepoint tp baseline followup
        pre post preop postop dicom mr mri brain prostate p s v
        """,
    )
)


def redact_series_description(text: str, patient_names: Iterable[str] = ()) -> str:
    """Mask all words of a series description but MR terms.

    Args:
        text: A SeriesDescription or a file name.
        patient_names: The components of PatientName, which are masked even if they are MR terms.

    Returns:
        `text` with MASK for every other word, long number and date.
    """
    terms = _MR_TERMS - _split_words(patient_names, min_length=2)
    text = _WORD.sub(lambda word: word[0] if word[0].casefold() in terms else MASK, text)
    return _DATE.sub(MASK, _LONG_NUMBER.sub(MASK, text))


def is_neutral_case_name(name: str, patient_names: Iterable[str]) -> bool:
    """Return whether `name`, like "case_07", has only short numbers and words such as "visit"."""
    patient_names = list(patient_names)
    terms = _CASE_TERMS - _split_words(patient_names, min_length=2)
    is_coded_name = any(
        len(part) > 1 and part.casefold() in name.casefold() for part in patient_names
    )
    has_identifier = _LONG_NUMBER.search(name) or _DATE.search(name)
    return _split_words([name]) <= terms and not has_identifier and not is_coded_name


def mask_words(message: str, identifying_texts: Iterable[str]) -> str:
    """Return `message` without the words and long numbers of `identifying_texts`, but MR terms."""
    texts = list(identifying_texts)
    words = _split_words(texts, min_length=2) - _MR_TERMS
    numbers = {number for text in texts for number in _LONG_NUMBER.findall(text)}
    message = _WORD.sub(lambda word: MASK if word[0].casefold() in words else word[0], message)
    return _LONG_NUMBER.sub(lambda number: MASK if number[0] in numbers else number[0], message)


def _split_words(texts: Iterable[str], min_length: int = 1) -> set[str]:
    words = (word.casefold() for text in texts for word in _WORD.findall(text))
    return {word for word in words if len(word) >= min_length}
