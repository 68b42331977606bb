import zipfile

import pyarrow.csv
import pyarrow.parquet
import pytest

from farm.errors import FarmError
from tests.data.samples import column, load, write_images

CLEAN = """\
file,diagnosis,patient,age,site
scans/001.png,benign,007,41,Zürich
scans/002.png,malignant,007,41,Zürich
scans/003.png,benign,012,,Genève
scans/é4.png,malignant,120,63,Genève
"""
HEADER, *ROWS = CLEAN.splitlines(keepends=True)
SAVED = {
    "semicolons": CLEAN.replace(",", ";"),
    "tabs": CLEAN.replace(",", "\t"),
    "byte-order mark": CLEAN.encode("utf-8-sig"),
    "UTF-16": CLEAN.replace(",", "\t").encode("utf-16"),
    "Windows": CLEAN.replace("\n", "\r\n"),
    "old Mac": CLEAN.replace("\n", "\r"),
    "title": "Breast study, 2021, second visit\n\n" + CLEAN.replace(",", ";"),
    "separator hint": "sep=;\n" + CLEAN.replace(",", ";"),
    "empty rows": CLEAN.replace("\n", "\n\n,,,,\n"),
    "footnote": CLEAN + "Exported on Monday\n",
    "spelling": CLEAN.replace("benign,012", "Benign ,012").replace("file,diagnosis", " File ,DIAGNOSIS"),
    "full stop": CLEAN.replace("benign,012", "benign.,012"),
    "full-width letters": CLEAN.replace("benign,012", "\uff42enign,012"),
    "decimal commas": CLEAN.replace(",", ";").replace(";41", ";41,0"),
    "backslashes": CLEAN.replace("/", "\\"),
    "another machine": CLEAN.replace("scans/", "C:\\Users\\me\\scans\\"),
    "bare names": CLEAN.replace("scans/", "").replace(".png", ""),
    "zeros lost": CLEAN.replace("scans/00", "").replace(".png", "").replace("malignant,007", "malignant,7"),
    "letter case": CLEAN.replace(".png", ".PNG").replace("é4", "e\u03014"),
    "reordered and repeated": "".join([HEADER, *reversed(ROWS), HEADER, ROWS[0]]),
    "quoted": CLEAN.replace("benign", '"benign"').replace(",", ", "),
}


@pytest.fixture
def root(tmp_path):
    return write_images(tmp_path, [row.split(",")[0] for row in ROWS])


def read(root, content=None, name="labels.csv", columns=None, **settings):
    if content is not None:
        (root / name).write_bytes(content if isinstance(content, bytes) else content.encode())
    columns = {"image": "file", "label": "diagnosis"} | (columns or {})
    return load(root, layout="table", table=name, columns=columns, **settings)


def write_workbook(file, sheets):
    def cell(text):
        is_number = text.isdigit() and text[0] != "0"
        return f"<c><v>{text}</v></c>" if is_number else f'<c t="inlineStr"><is><t>{text}</t></is></c>'

    office = "http://schemas.openxmlformats.org/officeDocument/2006/relationships"
    with zipfile.ZipFile(file, "w") as book:
        names = "".join(
            f'<sheet name="{name}" sheetId="{n + 1}" r:id="{name}"/>' for n, name in enumerate(sheets)
        )
        links = "".join(
            f'<Relationship Id="{name}" Type="{office}/worksheet" Target="worksheets/{name}.xml"/>'
            for name in sheets
        )
        book.writestr(
            "_rels/.rels",
            f'<Relationships><Relationship Id="a" Type="{office}/officeDocument" '
            'Target="xl/workbook.xml"/></Relationships>',
        )
        book.writestr("xl/workbook.xml", f'<workbook xmlns:r="{office}"><sheets>{names}</sheets></workbook>')
        book.writestr("xl/_rels/workbook.xml.rels", f"<Relationships>{links}</Relationships>")
        for name, text in sheets.items():
            rows = "".join(f"<row>{''.join(map(cell, line.split(',')))}</row>" for line in text.splitlines())
            book.writestr(
                f"xl/worksheets/{name}.xml", f"<worksheet><sheetData>{rows}</sheetData></worksheet>"
            )


def test_a_clean_table_keeps_its_other_columns(root):
    assert read(root, CLEAN).samples.slice(1, 2).to_pydict() == {
        "sample_id": [1, 2],
        "path": ["scans/002.png", "scans/003.png"],
        "label": ["malignant", "benign"],
        "group": ["007", "012"],
        "patient": ["007", "012"],
        "age": [41, None],
        "site": ["Zürich", "Genève"],
    }


@pytest.mark.parametrize("form", SAVED)
def test_a_table_as_people_save_it_gives_the_same_samples(root, form):
    assert read(root, SAVED[form]).samples.to_pylist() == read(root, CLEAN).samples.to_pylist()


def test_parquet_and_excel_give_the_same_samples(root):
    clean = read(root, CLEAN).samples
    as_text = pyarrow.csv.ConvertOptions(column_types={"patient": "string"})
    pyarrow.parquet.write_table(
        pyarrow.csv.read_csv(root / "labels.csv", convert_options=as_text), root / "a.parquet"
    )
    write_workbook(root / "a.xlsx", {"notes": "Read me", "cases": f"A title\n{CLEAN}"})
    assert read(root, name="a.parquet").samples == clean
    assert read(root, name="a.xlsx").samples == clean


def test_two_sheets_that_fit_need_a_choice(root):
    write_workbook(root / "a.xlsx", {"old": CLEAN, "new": "".join([HEADER, *ROWS[:2]])})
    with pytest.raises(FarmError, match=r"Choose with data\.sheet"):
        read(root, name="a.xlsx")
    assert len(read(root, name="a.xlsx", sheet="new").samples) == 2


@pytest.mark.parametrize(
    ("content", "words"),
    [
        (CLEAN.replace("diagnosis", "diagnoses"), "no label column.*Did you mean 'diagnoses'"),
        (CLEAN.replace("site", "Diagnosis"), "2 columns named 'diagnosis'"),
        (CLEAN.replace("benign,012", "N/A,012"), "'diagnosis' has no value in row 4"),
        (CLEAN.replace(",012", ","), "'patient' has no value in row 4"),
        (CLEAN.replace("benign,012", "benign|cyst,012"), "row 4.*multi-label"),
        (CLEAN.replace("benign,012", '"benign, malignant",012'), "row 4.*multi-label"),
        (CLEAN + "scans/001.png,malignant,007", "rows 2 and 6.*multi-label"),
        (CLEAN + "scans/001.png,benign,008", "rows 2 and 6.*two patients"),
        (CLEAN.replace(",63,", ",63,5,"), "row 5: 6 cells under 5 titles"),
        (CLEAN.replace("Zürich\n", '"Zürich\n', 1), "row 2.*stray quote"),
        (
            CLEAN + "other/001.png,benign,1\nscans/9.png,benign,1",
            r"other/001.png: the file is missing\s+scans/9.png",
        ),
        (HEADER, "no rows under a header"),
        (b"", "no rows under a header"),
    ],
)
def test_what_is_ambiguous_is_refused_with_its_cause(root, content, words):
    with pytest.raises(FarmError, match=words):
        read(root, content)


def test_a_name_that_fits_two_files_is_refused(root):
    write_images(root, ["more/001.png"])
    with pytest.raises(FarmError, match=r"row 2: '001' could be more/001\.png, scans/001\.png"):
        read(root, SAVED["bare names"])


def test_rows_are_chosen_by_any_column(root):
    assert list(column(read(root, CLEAN, where={"site": "genève"}), "site").values()) == ["Genève"] * 2


def test_columns_do_not_replace_farms_own(root):
    dataset = read(root, CLEAN.replace("age", "Fold").replace("site", "path"), columns={"group": "none"})
    assert dataset.samples.column_names[4:] == ["table_patient", "table_Fold", "table_path"]
    assert dataset.grouping == "copies grouped; patients unknown"


@pytest.mark.parametrize(
    ("encoding", "site"), [("cp1251", "Омск"), ("windows-1252", "Genève"), ("latin-1", "Genève")]
)
def test_a_code_page_is_named_and_never_guessed(root, encoding, site):
    content = f"file;diagnosis;site\r\n001;benign;{site}\r\n002;malignant;{site}\r\n".encode(encoding)
    with pytest.raises(FarmError, match=r"not text in UTF-8.*data\.encoding"):
        read(root, content)
    assert read(root, content, encoding=encoding).samples["site"].to_pylist() == [site] * 2


def test_a_missing_file_is_not_replaced_by_its_namesake_in_another_folder(root):
    write_images(root, ["more/9.png"])
    with pytest.raises(FarmError, match=r"scans/9\.png: the file is missing"):
        read(root, CLEAN + "C:\\study\\scans\\9.png,benign,1")


def test_train_and_test_folders_are_honoured_under_a_table(tmp_path):
    sides = {"train_images/a.png": "train", "extra/b.png": "train", "test_images/c.png": "test"}
    dataset = read(write_images(tmp_path, sides), "file,diagnosis\na,0\nb,1\nc,0")
    assert column(dataset, "given_split") == sides
    assert "count as train: those in extra" in dataset.notes[0]


def test_a_column_about_patients_is_not_left_unused_in_silence(root):
    assert "grouping: 'patient hash'" in read(root, CLEAN.replace("patient", "patient hash")).notes[0]


def test_rows_of_excluded_files_are_skipped(root):
    assert list(column(read(root, CLEAN, exclude="00[12].*"), "label")) == ["scans/003.png", "scans/é4.png"]
