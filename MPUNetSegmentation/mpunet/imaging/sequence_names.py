"""Recognising MRI sequences by the names of files, nodes and DICOM series."""

import functools
import itertools
import re
import unicodedata
from collections.abc import Sequence

_ALIASES_BY_KEY = {
    "t1": ("t1", "t1w", "t1n", "t1wi"),
    "t1ce": ("t1ce", "t1c", "t1gd", "t1wce", "t1post"),
    "t2": ("t2", "t2w", "t2wi"),
    "flair": ("flair", "t2f", "t2flair"),
}
_KEY_BY_ALIAS = {alias: key for key, aliases in _ALIASES_BY_KEY.items() for alias in aliases}

_T1_TOKENS = {"mprage", "mp2rage", "rage", "spgr", "fspgr", "irspgr", "bravo", "tfl3d"}
_FLAIR_TOKENS = {"tirm", "fluid", "darkfluid", "spcir"}
_AGENT_TOKENS = {
    *("ce", "gd", "gad", "gado", "gadolinium", "gadolinio", "gadolinum", "km", "cm", "mdc"),
    *("contrast", "contraste", "contrasto", "kontrast", "kontrastmittel", "enhanced", "enh"),
    *("inj", "injection", "injecte", "dotarem", "gadovist", "gadavist", "magnevist", "omniscan"),
    *("multihance", "prohance", "clariscan", "primovist", "eovist", "elucirem", "vueway"),
}
_NEGATION_TOKENS = {
    *("pre", "non", "no", "without", "wo", "before", "ohne", "vor", "sans", "avant"),
    *("sin", "sem", "senza", "zonder", "voor", "utan", "uten", "uden", "bez"),
}
_UNENHANCED_TOKENS = {"nativ", "native", "natif", "plain", "unenhanced", "nce", "t1n"}
_NON_AXIAL_TOKENS = {"sag", "sagittal", "cor", "coro", "coronal"}
_LABEL_TOKENS = {
    *("seg", "segs", "segm", "dseg", "probseg", "segmentation", "segmentations", "uncertainty"),
    *("label", "labels", "mask", "masks", "brainmask", "gt", "pred", "prediction"),
}
_NON_DIAGNOSTIC_TOKENS = {
    *("loc", "localizer", "localiser", "locator", "scout", "survey", "pilot", "calibration"),
    *("mip", "minip", "sub", "subtr", "subtract", "subtraction", "screensave"),
}
# Other contrasts, whose names often mention T1 or T2.
_OTHER_CONTRAST_TOKENS = {
    *("star", "t2s", "t2starw", "hemo", "swi", "swip", "swan", "venobold", "rho", "stir"),
    *("dw", "dwi", "diff", "diffusion", "dti", "trace", "tracew", "ep2d", "perf", "perfusion"),
    *("dsc", "asl", "bold", "fmri", "tof", "mra", "mrv", "angio", "mrcp", "myelo"),
    *("map", "maps", "mapping", "exponential", "eadc", "pha", "perfusie", "twist"),
}
_GRADIENT_ECHO_TOKENS = {
    *("gre", "fgre", "gr", "fe", "ffe", "mffe", "bffe", "fl2d", "fl3d", "flash", "mpgr", "epi"),
    *("medic", "me2d", "merge", "ciss", "ci3d", "fiesta", "trufi", "truefisp"),
}
_PROTON_DENSITY_TOKENS = {"pd", "pdw", "pdwi", "proton"}
# Scans that serve only if there is no other: single-shot, fat-suppressed, uncorrected.
_SINGLE_SHOT_TOKENS = {"haste", "ssfse", "ssh"}
_FAT_SUPPRESSION_TOKENS = {"fs", "fsat", "fatsat", "spir", "spair"}
_UNCORRECTED_TOKENS = {"nd"}

# A token that consists of these alone is split into them, as "axt2flair" is.
_COMPOUND_PARTS = sorted(
    _KEY_BY_ALIAS.keys() - {"t2f"}  # "t2fse" is no FLAIR
    | {*_T1_TOKENS, *_AGENT_TOKENS, *_NEGATION_TOKENS, *_NON_AXIAL_TOKENS}
    | _GRADIENT_ECHO_TOKENS
    | _LABEL_TOKENS
    | {"2d", "3d", "ax", "axi", "axial", "tra", "se", "fse", "frfse", "tse", "tfe", "fs", "vol"}
    | {"adc", "post", "pd", "map", "star", "swi", "rho", "dwi", "space", "cube", "vibe", "mpr"},
    key=lambda part: (-len(part), part),
)
_MAX_COMPOUND_LENGTH = 24

_SUBJECT_PATTERN = re.compile(
    r"(?<![a-z0-9])(sub|ses)-[a-z0-9+]+(?=_)|^sub[-_ ]?\d+", re.IGNORECASE
)
_BIDS_SUFFIX_PATTERN = re.compile(r"(?:^|_)sub-.*_(T1w|T2w|FLAIR)$")
_CAMEL_CASE_PATTERN = re.compile(r"(?<=[a-z0-9])(?=T[12]|FLAIR)|(?<=T[12])(?=[A-Z][a-z])")
# Applied in order, to a lower-case name whose underscores are spaces.
_REWRITES = [
    (re.compile(pattern), replacement)
    for pattern, replacement in (
        (r"t2w? ?\*(?!\*)", "t2 star "),
        (r"\bce-(none|no|pre|native?)\b|(?<!\S)-c\b|\bc-(?!\S)|平扫|単純", " nativ "),
        (r"\bw[/\\]o\b", " wo "),
        (r"\+ ?c\b|(?<![a-z])c ?\+|\bw/ ?c\b|\bt1w?i? c\b|增强|造影", r" \g<0> gd "),
        (r"\b(pre|post)[- ]?(op|oper\w*|surg\w*|rt|rad\w*|tx|treat\w*|ther\w*|biop\w*)\b", " "),
        (r"\b(pre|post)[- ]?(proc\w*|resect\w*|chemo\w*|fossa|scan|sat)\b", " "),
        (r"\d ?cm\b", " "),
        (r"\bapparent diff\w*", " adc "),
        (r"\bd(adc)", r"\1"),  # Philips prefixes a letter for each kind of post-processing
        (r"\b[sevdm]{1,2}(t[12]w|flair)", r"\1"),
        (r"\bscreen save\b", "screensave"),
        (r"\b(ph|real|imaginary)$|\bpart-(phase|real|imag)\b", "pha"),
        (r"(t[12]|flair|adc)(.*)\b(to|in|on|onto|space)[- ](t[12]\w*|flair)\b", r"\1\2"),
    )
]


def get_sequence_key(name: str) -> str:
    """Normalise a sequence's name.

    Args:
        name: Such as "T1Gd" or "DWI b800".

    Returns:
        Its key, such as "t1ce" or "dwi_b800".
    """
    tokens = _split_words(name)
    return _KEY_BY_ALIAS.get("".join(tokens), "_".join(tokens))


def match_sequence_names(names: Sequence[str], keys: Sequence[str]) -> dict[str, list[int]]:
    """Find which names may denote which sequences.

    Args:
        names: Those of the files, nodes or series of one study.
        keys: A model's sequence keys.

    Returns:
        For each key, the matching indices into `names`. Names that say sagittal or coronal are
        included only if there is no other match.
    """
    inferred_keys = infer_sequence_keys(names, keys)
    matches = {}
    for key in keys:
        indices = [index for index, inferred in enumerate(inferred_keys) if inferred == key]
        matches[key] = [i for i in indices if not is_non_axial_name(names[i])] or indices
    return matches


def infer_sequence_keys(names: Sequence[str], keys: Sequence[str]) -> list[str | None]:
    """Apply `infer_sequence_key` to a study's names, without the prefix that they share.

    Args:
        names: Those of the files or nodes of one study. Their common prefix names the case, and
            could mislead: "post_7_t1" is not post-contrast.
        keys: A model's sequence keys.

    Returns:
        A key or None for each name.
    """
    prefix = re.sub(r"[^\W_]*$", "", _get_common_prefix(names)) if len(names) > 1 else ""
    stripped_keys = [infer_sequence_key(name[len(prefix) :], keys) for name in names]
    # In "AX T1 FLAIR" and "AX T1 +C" the prefix names the sequence.
    if infer_sequence_key(prefix, keys) and len(set(stripped_keys) - {None}) < 2:
        stripped_keys = [None] * len(names)
    return [
        key or infer_sequence_key(name, keys)
        for key, name in zip(stripped_keys, names, strict=True)
    ]


def infer_sequence_key(name: str, keys: Sequence[str]) -> str | None:
    """Recognise one name.

    Args:
        name: Of a file, directory, node or series.
        keys: A model's sequence keys. A key of its own matches a name that has all of its words.

    Returns:
        One of `keys`, or another of t1, t1ce, t2, flair and adc; None if it denotes none of them.
    """
    tokens = _tokenize_name(name)
    words = {*tokens, *_split_words(name)}
    standard_key = _infer_standard_key(name)
    custom_keys = [
        key
        for key in keys
        if key not in (*_ALIASES_BY_KEY, "adc")
        and words >= set(key.split("_"))
        and (standard_key != "adc" or "adc" in key)
    ]
    custom_key = max(custom_keys, key=len, default="")
    if (_LABEL_TOKENS | _NON_DIAGNOSTIC_TOKENS) & set(tokens) - set(custom_key.split("_")):
        return None
    return custom_key or standard_key


def get_named_contrast(name: str) -> bool | None:
    """Return whether `name` says with (True) or without (False) contrast agent, or neither."""
    tokens = _tokenize_name(name)
    is_enhanced = [
        token in _AGENT_TOKENS or token == "post" or _KEY_BY_ALIAS.get(token) == "t1ce"
        for token in tokens
    ]
    is_negated = any(
        (tokens[index] in _NEGATION_TOKENS and is_enhanced[index + 1])
        or (is_enhanced[index] and tokens[index + 1] == "pre")
        for index in range(len(tokens) - 1)
    )
    if is_negated or _UNENHANCED_TOKENS.intersection(tokens):
        return False
    if any(is_enhanced):
        return True
    return False if {"pre", "wo", "without", "ohne"}.intersection(tokens) else None


def is_other_image_name(name: str) -> bool:
    """Return whether `name` denotes labels, a localiser or a contrast such as T2* or DWI."""
    other_tokens = _NON_DIAGNOSTIC_TOKENS | _OTHER_CONTRAST_TOKENS | _PROTON_DENSITY_TOKENS
    tokens = set(_tokenize_name(name))
    is_t2_star = bool(tokens & {*_ALIASES_BY_KEY["t2"]} and tokens & _GRADIENT_ECHO_TOKENS)
    return is_label_name(name) or is_t2_star or bool(tokens & other_tokens)


def is_label_name(name: str) -> bool:
    """Return whether `name` denotes a segmentation or a mask."""
    return not _LABEL_TOKENS.isdisjoint(_tokenize_name(name))


def is_non_axial_name(name: str) -> bool:
    """Return whether `name` says sagittal or coronal."""
    return not _NON_AXIAL_TOKENS.isdisjoint(_tokenize_name(name))


def is_secondary_variant_name(name: str, key: str) -> bool:
    """Return whether `name` says single-shot, not distortion-corrected, or fat-suppressed T2."""
    tokens = _SINGLE_SHOT_TOKENS | _FAT_SUPPRESSION_TOKENS if key == "t2" else set()
    return not (tokens | _UNCORRECTED_TOKENS).isdisjoint(_tokenize_name(name))


def _infer_standard_key(name: str) -> str | None:
    tokens = set(_tokenize_name(name))
    if "adc" in tokens:
        return None if tokens & {"exponential", "exp", "eadc"} else "adc"
    keys = {_KEY_BY_ALIAS[token] for token in tokens if token in _KEY_BY_ALIAS}
    if tokens & _FLAIR_TOKENS:
        keys.add("flair")
    if tokens & _T1_TOKENS and "t2" not in keys:
        keys.add("t1")
    if suffix := _BIDS_SUFFIX_PATTERN.search(name):
        keys = {get_sequence_key(suffix[1])}
    if tokens & _OTHER_CONTRAST_TOKENS:
        return None
    if keys & {"t1", "t1ce"}:
        return None if "t2" in keys else "t1ce" if get_named_contrast(name) else "t1"
    if "flair" in keys:
        return "flair"
    return "t2" if keys and not tokens & (_GRADIENT_ECHO_TOKENS | _T1_TOKENS) else None


def _get_common_prefix(names: Sequence[str]) -> str:
    common = itertools.takewhile(lambda letters: len(set(letters)) == 1, zip(*names, strict=False))
    return "".join(letters[0] for letters in common)


def _split_words(name: str) -> list[str]:
    return re.findall(r"[a-z0-9]+", unicodedata.normalize("NFKC", name).lower())


@functools.lru_cache(4096)
def _tokenize_name(name: str) -> tuple[str, ...]:
    name = unicodedata.normalize("NFKD", _SUBJECT_PATTERN.sub(" ", name))
    name = "".join(letter for letter in name if not unicodedata.combining(letter))
    name = _CAMEL_CASE_PATTERN.sub(" ", name).lower().replace("_", " ")
    for pattern, replacement in _REWRITES:
        name = pattern.sub(replacement, name)
    return tuple(part for word in _split_words(name) for part in _split_compound(word) or [word])


@functools.lru_cache(4096)
def _split_compound(word: str) -> tuple[str, ...]:
    """Return the known parts that make up the whole of `word`; none if there are no such."""
    for part in _COMPOUND_PARTS if len(word) <= _MAX_COMPOUND_LENGTH else ():
        if word == part:
            return (part,)
        if word.startswith(part) and (remaining_parts := _split_compound(word[len(part) :])):
            return (part, *remaining_parts)
    return ()
