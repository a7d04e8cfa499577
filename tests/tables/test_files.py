import csv
import gzip
import io
import json
import re
import zipfile

import polars as pl
import pytest
import xlsxwriter
from helpers.typed_tables import collect_values, load_typed_rows, make_visits_frame
from polars.testing import assert_frame_equal

from leaktight import LeaktightError, split
from leaktight.tables import load_dataset, read_table

CLEAN_CSV = make_visits_frame().write_csv()


def rewrite_csv(transform=lambda cell: cell, **dialect):
    text = io.StringIO()
    rows = [[transform(cell) for cell in row] for row in csv.reader(io.StringIO(CLEAN_CSV))]
    csv.writer(text, lineterminator="\n", **dialect).writerows(rows)
    return text.getvalue()


def to_european_format(cell):
    if re.fullmatch(r"\d+\.\d+", cell):
        return f"{float(cell):,}".translate(str.maketrans(",.", ".,"))
    return re.sub(r"^(\d{4})-(\d\d)-(\d\d)$", r"\3.\2.\1", cell)


CSV_VARIANTS = {
    "semicolons": rewrite_csv(delimiter=";").encode(),
    "tabs": rewrite_csv(delimiter="\t").encode(),
    "sep line": ("sep=;\n" + rewrite_csv(delimiter=";")).encode(),
    "european": rewrite_csv(to_european_format, delimiter=";").encode("cp1252"),
    "all quoted": rewrite_csv(quoting=csv.QUOTE_ALL).encode(),
    "byte-order mark": CLEAN_CSV.encode("utf-8-sig"),
    "windows-1252": CLEAN_CSV.encode("cp1252"),
    "utf-16": CLEAN_CSV.encode("utf-16"),
    "utf-16 with no mark": CLEAN_CSV.encode("utf-16-be"),
    "windows line ends": CLEAN_CSV.replace("\n", "\r\n").encode(),
    "mixed line ends": CLEAN_CSV.replace("\n", "\r", 3).replace("\n", "\r\n", 3).encode(),
    "old mac line ends": CLEAN_CSV.replace("\n", "\r").encode(),
    "title": ("Visits, 2024\n\n" + CLEAN_CSV).encode(),
    "padded title": ("Visits,,,,,\n,,,,,\n" + CLEAN_CSV).encode(),
    "empty rows": CLEAN_CSV.replace("\nP003", "\n\n,,,,,\n  \nP003").encode(),
    "empty columns": "".join(f",{line},,\n" for line in CLEAN_CSV.splitlines()).encode(),
    "spaces": rewrite_csv(lambda cell: f" {cell} ").encode(),
    "space before a quote": CLEAN_CSV.replace(',"', ', "').encode(),
    "space after a quote": CLEAN_CSV.replace('",', '" ,').encode(),
    "spaces after all quotes": re.sub('"([,\n])', r'"  \1', rewrite_csv(quoting=1)).encode(),
    "utf-32": CLEAN_CSV.encode("utf-32"),
    "separator row below the header": CLEAN_CSV.replace("\n", "\n-----,---,-,--,--,-\n", 1).encode(),
    "missing token": rewrite_csv(lambda cell: cell or "N/A").encode(),
}


@pytest.mark.parametrize("variant", CSV_VARIANTS)
def test_csv_variant_equals_clean_table(tmp_path, variant):
    path = tmp_path / "мои визиты [1].csv"
    path.write_bytes(CSV_VARIANTS[variant])
    assert_frame_equal(load_typed_rows(path), load_typed_rows(make_visits_frame()), check_exact=True)


def test_train_and_test_in_different_dialects_match(tmp_path):
    (tmp_path / "train.csv.gz").write_bytes(gzip.compress(CLEAN_CSV.encode()))
    other = rewrite_csv(to_european_format, delimiter=";").replace("patient id", " Patient_ID")
    (tmp_path / "test.csv").write_text(other, encoding="utf-16")
    dataset = load_dataset(tmp_path / "train.csv.gz", test=tmp_path / "test.csv", target="Y")
    rows = collect_values(dataset)
    assert dataset.target.name == "y"
    assert_frame_equal(rows[:40], rows[40:], check_exact=True)


@pytest.mark.parametrize("name", ["visits.csv.zip", "archive.ZIP"])
def test_zip_must_contain_one_readable_table(tmp_path, name):
    with zipfile.ZipFile(path := tmp_path / name, "w", zipfile.ZIP_DEFLATED) as archive:
        archive.writestr("data/visits.csv", CLEAN_CSV)
        archive.writestr("__MACOSX/data/._visits.csv", b"\0")
    assert_frame_equal(load_typed_rows(path), load_typed_rows(make_visits_frame()))
    written = split(path, target="y", out=tmp_path / "out").files["train"]
    assert (written.name, written.read_text("utf-8")[:16]) == ("train.csv", CLEAN_CSV[:16])
    with zipfile.ZipFile(path, "a") as archive:
        archive.writestr("other.csv", CLEAN_CSV)
    with pytest.raises(LeaktightError, match="holds 2 files"):
        load_dataset(path)
    path.write_bytes(re.sub(rb"(PK\x01\x02..).", rb"\1z", path.read_bytes()))  # A future version.
    with pytest.raises(LeaktightError, match="Extract it first"):
        load_dataset(path)


def test_late_non_ascii_byte_determines_encoding(tmp_path):
    (path := tmp_path / "t.csv").write_bytes(b"a,b\n" + b"plain,1\n" * 40_000 + b"caf\xe9,2\n")
    assert load_typed_rows(path)["a"][-1] == "café"


@pytest.mark.parametrize(
    ("text", "read", "rows"),
    [
        ('a,b,c\n"1",x,2,3\n', None, {"Unnamed: 0": [1], "a": ["x"], "b": [2], "c": [3]}),
        ("a,b\nx,2,\ny,3,\n", None, {"a": ["x", "y"], "b": [2, 3]}),
        ("a\tb\nx, y\0\t2\n", None, {"a": ["x, y\0"], "b": [2]}),
        (
            'a\tb\tc\n1\t\t"|x\' \ny\'"\n2\tx\t;;,;\n3\ty\t"b""|"\n',
            None,
            {"a": [1, 2, 3], "b": [None, "x", "y"], "c": ["|x' \ny'", ";;,;", 'b"|']},
        ),
        ("a,a\nx,2\ny,3\n", None, {"a": ["x", "y"], "a.1": [2, 3]}),
        ('a,b\n5" disk,2\ny,3\n', None, {"a": ['5" disk', "y"], "b": [2, 3]}),
        ('a,b\n"x \\"y\\", z",2\ny,3\n', None, {"a": ['x "y", z', "y"], "b": [2, 3]}),
        ('a,b\n"x ""y"" , z" ,2\n', None, {"a": ['x "y" , z'], "b": [2]}),
        ("x,2\ny,3\n", {"header": "none"}, {"column_1": ["x", "y"], "column_2": [2, 3]}),
        ("c,d\na,b\nx,2\n", {"header": 2}, {"a": ["x"], "b": [2]}),
        ("a b\nx 2\n", {"separator": " "}, {"a": ["x"], "b": [2]}),
    ],
)
def test_irregular_layout_is_parsed(tmp_path, text, read, rows):
    (path := tmp_path / "t.csv").write_text(text)
    assert load_typed_rows(path, read=read).to_dict(as_series=False) == rows


def test_only_public_functions_apply_read_settings(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "leaktight.toml").write_text('[read]\nencoding = "cp1251"\n')
    (tmp_path / "t.csv").write_text("a,b\n" + "".join(f"Щи,{index}\n" for index in range(20)), encoding="cp1251")
    assert split("t.csv").train["a"][0] == "Щи"
    assert split("t.csv", read={"encoding": "cp1252"}).train["a"][0] == load_typed_rows("t.csv")["a"][0] == "Ùè"


def test_encoding_option_does_not_override_utf8(tmp_path):
    for encoding in ("utf-8", "cp1251"):
        (tmp_path / encoding).write_text("a,b\nЩи,1\n", encoding=encoding)
    assert "--read encoding=" in load_dataset(tmp_path / "cp1251").notices[0]
    rows = load_typed_rows(tmp_path / "utf-8", test=tmp_path / "cp1251", read={"encoding": "cp1251"})
    assert rows["a"].to_list() == ["Щи", "Щи"]


def test_feather_with_int128_is_read(tmp_path):
    pl.DataFrame({"a": pl.Series([1, 2], dtype=pl.Int128)}).write_ipc(path := tmp_path / "t.feather")
    assert load_typed_rows(path)["a"].to_list() == [1, 2]


def test_json_nan_is_missing_value(tmp_path):
    rows = [{"a": float("nan"), "b": "NaN here"}, {"a": 1.5, "b": "x"}]
    (path := tmp_path / "t.jsonl").write_text("\n".join(map(json.dumps, rows)))
    assert load_typed_rows(path).rows() == [(None, "NaN here"), (1.5, "x")]


def test_expected_columns_select_sheet(tmp_path):
    with xlsxwriter.Workbook(path := tmp_path / "t.xlsx") as workbook:
        pl.DataFrame({"code": [1, 2], "meaning": ["a", "b"]}).write_excel(workbook, "Codes")
        make_visits_frame().write_excel(workbook, "Data", position="B3")
        workbook.get_worksheet_by_name("Data").write("B1", "All visits")
    assert_frame_equal(load_typed_rows(path, target="y"), load_typed_rows(make_visits_frame()))
    assert load_typed_rows(path, read={"sheet": "Codes"}).columns == ["code", "meaning"]
    assert read_table(path, expected_columns=["visit"]).shape == make_visits_frame().shape
    with pytest.raises(LeaktightError, match=r'"Codes", "Data".\nName one: --read sheet=Data'):
        load_dataset(path)


def test_distant_value_is_rejected_but_distant_format_is_not(tmp_path):
    def write_workbook(cell):
        with xlsxwriter.Workbook(path := tmp_path / "t.xlsx") as workbook:
            make_visits_frame().write_excel(workbook, "Data")
            workbook.get_worksheet_by_name("Data").write("XFD99999", cell, workbook.add_format())
        return path

    assert len(load_dataset(write_workbook(None))) == 40
    with pytest.raises(LeaktightError, match="far from the table"):
        load_dataset(write_workbook("x"))


def test_parquet_directory_and_glob_are_read(tmp_path):
    make_visits_frame().write_parquet(tmp_path / "all", partition_by="y")
    (tmp_path / "all" / "_SUCCESS").touch()
    for path in (tmp_path / "all", tmp_path / "all" / "*" / "*.parquet"):
        dataset = load_dataset(path)
        assert len(dataset.files) == 2
        assert_frame_equal(collect_values(dataset), load_typed_rows(make_visits_frame().sort("y", maintain_order=True)))


@pytest.mark.parametrize("other", [{"a": [1], "b": [2], "c": [3]}, {"a": [1]}, {"a": [1], "b": ["x"]}])
def test_directory_with_mismatched_schemas_is_rejected(tmp_path, other):
    pl.DataFrame({"a": [1], "b": [2]}).write_parquet(tmp_path / "1.parquet")
    pl.DataFrame(other).write_parquet(tmp_path / "2.parquet")
    with pytest.raises(LeaktightError, match="its files differ"):
        load_dataset(tmp_path)


CSV_WITH_TOTAL = "a,b,c\n" + "x,2,3\n" * 10 + "Total,20,30\n"


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("t.csv", "", "is empty"),
        ("t.csv", "a,b\n", "has a header but no rows"),
        ("t.csv", "a,b\n1,2\n1,2,3\n", "on line 3, a row has more cells than the header"),
        ("t.csv", 'a,b\n1,"x\ny"\n\n1,2\n1,2,3\n', "on line 6, a row has more"),
        ("t.dta", "<stata_dta>", "Save it as Parquet or CSV"),
        ("t.feather", "a,b\n1,2\n", "Cannot read"),
        ("t.csv", 'a,b\n1,"open\n3,4\n', "on line 2, a quotation mark"),
        ("t.csv", 'a,b\n1, "x"\n2, "open\n3,4\n5, "y"\n', "on line 3, a quotation mark"),
        ("t.csv", "PK\3\4\0\0\1", "not a text file"),
        ("t.csv", CSV_WITH_TOTAL, "holds the totals"),
        ("t.csv", CLEAN_CSV + "Source: our survey\n", "is a note, not a record"),
        ("t.csv", CLEAN_CSV + "Source: us\nConfidential\n", "Row 2 from the end.* is a note"),
        ("t.csv", CSV_WITH_TOTAL + "\nSource: us\n", "Row 2 from the end.* holds the totals"),
        ("t.csv", "a,b,c\nAll,20,30\n" + "x,2,3\n" * 10, "first row.* holds the totals"),
        ("t.csv", "a,b,c\n" + "x,0,1\nx,9,8\n" * 6 + "Mean,4.5,4.5\n", "holds the averages"),
        ("t.csv", "a,b,c\n,,kg\n" + "x,y,3\n" * 9, "like units"),
        ("t.csv", 'a,b\n"x" ,1\n"open ,2\n"y" ,3\n', "on line 3, a quotation mark"),
        ("t.xls", "a\tb\n1\t2\n", "text or a web page"),
        ("t.csv", CLEAN_CSV * 2, "repeats its header"),
        ("t.csv", "a,b,c\n" + "x,2,3\ny,4,5\n" * 600 + "a,b,c\n", "repeats its header"),
        ("t.csv", "a,b,c\n,kg,cm\n" + "x,2,3\n" * 9, "(?s)like units.*--read header=2"),
        ("t.json", '{"a": {"0": 1, "1": 2}}', 'orient="records"'),
        ("t.csv", ",".join(["a"] * 25_001) + "\n1", "limit of 25,000 columns"),
        ("t.csv", "a" * 20_000_001, "limit of 20,000,000 characters"),
        ("t.csv.gz", "a,b\n1,2\n", "Cannot read"),
        ("t.parquet", "a,b\n1,2\n", "Cannot read"),
        ("t.xlsx", "a,b\n1,2\n", "Cannot read"),
        ("t.jsonl", "{'a': 1}\n", "not valid JSON"),
        ("t.jsonl", '{"a":' + "[" * 101 + "]" * 101 + "}", "limit of 100 levels"),
    ],
    ids=lambda value: value[:20],
)
def test_malformed_file_error_names_file_and_cause(tmp_path, name, content, message):
    (path := tmp_path / name).write_text(content, encoding="utf-8")
    with pytest.raises(LeaktightError, match=message) as raised:
        load_dataset(path)
    assert name in str(raised.value)


@pytest.mark.parametrize(
    "rows",
    [
        "x,0,0,1\n" * 9 + "x,1,1,0\n" * 2 + "x,2,2,1\n",  # Sums by chance.
        "x,0,1,0\nx,9,8,1\n" * 6 + "x,4.5,4.5,1\n",  # Mean imputation.
        "Chad,1,2,0\n" * 10 + "New Zealand,,,\nPeru,3,4,1\n",
    ],
)
def test_records_resembling_footer_are_retained(tmp_path, rows):
    (path := tmp_path / "t.csv").write_text("a,b,c,d\n" + rows)
    assert len(load_dataset(path)) == rows.count("\n")


def test_late_space_after_quote_is_parsed(tmp_path):
    (path := tmp_path / "t.csv").write_text("a,b\n" + '"x",1\n' * 500 + '"y" ,2\n')
    assert load_typed_rows(path).row(-1) == ("y", 2)


def test_uncalculated_formulas_are_rejected(tmp_path):
    def write_workbook(result):
        with xlsxwriter.Workbook(path := tmp_path / "t.xlsx") as workbook:
            sheet = workbook.add_worksheet()
            sheet.write_row(0, 0, ["a", "twice", "zero"])
            for row in range(1, 6):
                sheet.write_row(row, 0, [row, None, 0])
                sheet.write_formula(row, 1, f"=A{row + 1}*2", None, result * row)
        return path

    assert load_typed_rows(write_workbook(2))["twice"].to_list() == [2, 4, 6, 8, 10]
    with pytest.raises(LeaktightError, match='never calculated, and "twice"'):
        load_dataset(write_workbook(0))


def test_garbled_and_repeated_names_are_reported(tmp_path):
    (path := tmp_path / "t.csv").write_text("a,a,отток\n1,2,3\n", encoding="cp1251")
    with pytest.raises(LeaktightError, match="garbled, use --read encoding"):
        load_dataset(path, target="отток")
    assert "read as `a.1`" in load_dataset(path).notices[-1]
    with pytest.raises(LeaktightError, match="a row number from 1"):
        load_dataset(path, read={"header": 0})


def test_mistyped_path_or_option_gets_suggestion(tmp_path):
    make_visits_frame().write_csv(tmp_path / "visits.csv")
    with pytest.raises(LeaktightError, match=r'Did you mean "visits\.csv"'):
        load_dataset(tmp_path / "visit.csv")
    with pytest.raises(LeaktightError, match='Did you mean "amount" for "amnt"'):
        load_dataset(tmp_path / "visits.csv", test=make_visits_frame().rename({"amount": "amnt"}))
    with pytest.raises(LeaktightError, match="one column at a time: --ignore city --ignore paid"):
        load_dataset(tmp_path / "visits.csv", ignore=["city, paid"])
    with pytest.raises(LeaktightError, match="not a local path"):
        load_dataset("store://visits.parquet")
    with pytest.raises(LeaktightError, match='Did you mean "dates"'):
        load_dataset(tmp_path / "visits.csv", read={"date": "dmy"})
