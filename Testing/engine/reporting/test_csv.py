from mpunet.reporting.csv import read_csv, write_csv


def test_text_is_escaped_against_formula_injection(tmp_path):
    write_csv(tmp_path / "a.csv", ["name", "mL"], [["=1+1", -2.5], [" @x", None]])
    assert (tmp_path / "a.csv").read_text("utf-8-sig") == "name,mL\n'=1+1,-2.5\n' @x,\n"


def test_written_text_is_read_back(tmp_path):
    write_csv(tmp_path / "a.csv", ["Case", "note"], [["=1+1", 'a; "b",\nc']])
    assert read_csv(tmp_path / "a.csv", "case") == [(3, {"case": "=1+1", "note": 'a; "b",\nc'})]
