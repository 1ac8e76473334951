import pytest

from mpunet.imaging.sequence_names import match_sequence_names

KEYS = ["t1", "t1ce", "t2", "flair", "adc"]
NAMES_BY_KEY = {
    "t1": ["x_t1", "X-T1N", "sub-01_T1w", "AX T1 FLAIR", "t1_mprage_sag", "T1 pre contrast"],
    "t1ce": ["x_t1ce", "x-t1c", "T1Gd", "AX T1 +C", "t1_mprage_KM", "T1 post", "sub-1_ce-gad_T1w"],
    "t2": ["x_T2", "x-t2w", "4: t2_tse_tra"],
    "flair": ["x_flair", "x-t2f", "Ax T2 FLAIR", "t2_tirm_tra_dark-fluid"],
    "adc": ["ep2d_diff_tra_DYNDIST_ADC", "Apparent Diffusion Coefficient (mm2/s)"],
    None: ["x_seg", "t1_mask", "t2_localizer", "T2* GRE", "t2_star", "ep2d_diff", "t10"],
}
# As hospitals, vendors and BIDS spell them, separated by semicolons.
SITE_NAMES_BY_KEY = {
    "t1": "T1 ohne KM; T1 vor KM; T1 sans gado; T1 w/o contrast; sub-01_ses-post_T1w; T1 post-op; "
    "T1WI; 3DT1; sT1W_3D_TFE; MP RAGE TRANS; T1 sin contraste; T1 senza mdc; T1 PreGd; T1 -C; "
    "T1 NonContrast; sub-gd_T1w; sub-01_ce-none_T1w; T1W_FFE; T1 FOV 22 cm; BrainT1; t1_in_t2; "
    "T1 postoperative",
    "t1ce": "T1 GADOLINIUM; T1 Gadovist; T1 con contraste; T1 mdc; 3DT1 GADO; MP RAGE FS +C; "
    "sub-01_ce-gad_T1w; T1 après injection; T1 nach KM; t1_mpr_postGd; T1 pre-op +C; T1WI+C; "
    "AX T1 POST NO ANGLE; T1_C; C+ AX SPGR; sT1W_3D_TFE Dotarem; T1WI 增强; 3DT1GD",
    "t2": "T2WI; eT2W_TSE; AXT2FSE; pd+t2_tse_tra; T2 Weighted Axial; t2_reg_to_t1; T2 post",
    "flair": "3DFLAIR; AxT2FLAIR; AXIALT2FLAIR; eFLAIR; t2_space_dark-fluid; flair_in_t1ce",
    "adc": "dADC 100; dDWI ADC; ADC map; sub-01_desc-ADC_dwi",
    None: "T2W_FFE; AX T2 GRE; t2_fl2d_tra_hemo; t2_swi3d_tra_p2; Ax T2 DW-EPI b=1000; eADC; "
    "Exponential Apparent Diffusion Coefficient; sub-01_T2starw; sub-01_T1map; T2 mapping; "
    "t2_ci3d_tra; MP RAGE FS +C SUB; sub-01_part-phase_T1w; sub-01_dseg; AX PD; T2 STIR; t2_ph",
}


@pytest.mark.parametrize(
    ("key", "name"),
    [
        (key, name)
        for key, names in NAMES_BY_KEY.items()
        for name in (*names, *SITE_NAMES_BY_KEY[key].split("; "))
    ],
)
def test_name_matches_its_sequence_key(key, name):
    matches = match_sequence_names([name], KEYS)
    assert [k for k, indices in matches.items() if indices] == ([key] if key else [])


def test_common_prefix_is_ignored():
    matches = match_sequence_names(["post_op_t1", "post_op_t1ce", "post_op_t2"], KEYS)
    assert (matches["t1"], matches["t1ce"], matches["t2"]) == ([0], [1], [2])


def test_common_prefix_that_names_the_sequence_is_kept():
    matches = match_sequence_names(["AX T1 FLAIR", "AX T1 +C"], KEYS)
    assert (matches["t1"], matches["t1ce"], matches["flair"]) == ([0], [1], [])


def test_custom_keys_match_other_contrasts():
    names = ["ep2d_dwi_ADC", "ep2d_dwi", "AX T2 star", "dwi_mask"]
    assert match_sequence_names(names, ["dwi", "t2_star"]) == {"dwi": [1], "t2_star": [2]}


def test_axial_series_is_preferred():
    assert match_sequence_names(["t2_tse_sag", "t2_tse_tra", "t2_tse_cor"], KEYS)["t2"] == [1]
