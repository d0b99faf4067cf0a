"""How a batch's file is read. No server is needed."""

import json

import pytest

from app.client.batch.rows import BadRow, read_rows
from app.config.settings import SettingsError
from tests.support.media import disc, saved

CLEAN = (
    "id,prompt,guidance_scale,seed,generate_sound,image\n"
    'a,"Café, 1,5 m – ""slow""",7.5,1234567,true,in/a.png\n'  # noqa: RUF001
    'b,"two\nlines",,,false,\n'
)
GERMAN = CLEAN.replace(",", ";").replace("; 1;5", ", 1,5").replace("7.5", "7,5").replace("1234567", "1.234.567")
OBJECTS = [
    {"id": "a", "prompt": 'Café, 1,5 m – "slow"', "guidance": 7.5, "seed": 1234567, "sound": True, "image": "in/a.png"},  # noqa: RUF001
    {"id": "b", "prompt": "two\nlines", "seed": None, "generate_sound": False},
]
JSONL = "".join(json.dumps(row, ensure_ascii=False) + "\n" for row in OBJECTS)
SAVED = {
    "bom": CLEAN.encode("utf-8-sig"),
    "utf-16 with tabs": GERMAN.replace(";", "\t").encode("utf-16"),
    "utf-16 with no mark": CLEAN.encode("utf-16-le"),
    "big-endian utf-16 with no mark": CLEAN.encode("utf-16-be"),
    "utf-32": CLEAN.encode("utf-32"),
    "ctrl-z": f"{CLEAN}\x1a",
    "windows-1252": CLEAN.replace("\n", "\r\n").encode("cp1252"),
    "windows-1252 with ctrl-z": f"{CLEAN}\x1a".encode("cp1252"),
    "cr": CLEAN.replace("\n", "\r"),
    "german": GERMAN.replace("true", "WAHR").replace("false", "FALSCH"),
    "sep": f"sep=;\n{GERMAN}",
    "capitals": CLEAN.replace("true", "TRUE").replace("prompt,guidance_scale", " Prompt , Guidance Scale"),
    "empty rows and columns": ",,,\n" + CLEAN.replace("image\n", "image,,\n\n,,,,,,,\n").replace("png", "png,,"),
    "title": f"Shots for Monday,,\n\n{CLEAN}",
    "padding": CLEAN.replace(',"two\nlines",', ' , "two\nlines" , '),
    "backslashes": CLEAN.replace("in/", ".\\in\\"),
    "skipped column": CLEAN.replace("image\n", "image,#owner\n").replace("png", "png,Ann"),
    "jsonl": JSONL,
    "jsonl from powershell": JSONL.replace("\n", "\r\n\r\n").encode("utf-16"),
    "json array": json.dumps(OBJECTS, indent=2),
}


@pytest.fixture
def read(tmp_path):
    (tmp_path / "in").mkdir()
    (tmp_path / "in/a.png").write_bytes(saved(disc("red")))

    def read(content, name="rows.csv", **defaults):
        content = content if isinstance(content, bytes) else content.encode()
        path = tmp_path / ("rows.json" if content.startswith(b"[") else name)
        path.write_bytes(content)
        return list(read_rows(path, defaults, read.warnings.append))

    read.warnings = []
    return read


@pytest.mark.parametrize("form", SAVED)
def test_a_file_reads_the_same_however_it_was_saved(read, form):
    rows = read(SAVED[form])
    assert [(row.name, row.fingerprint) for row in rows] == [(row.name, row.fingerprint) for row in read(CLEAN)]
    body = rows[0].work.body
    assert (body.prompt, body.guidance_scale, body.seed, body.generate_sound) == (OBJECTS[0]["prompt"], 7.5, 1234567, 1)


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "cp1252", "utf-16", "utf-16-le", "utf-16-be"])
@pytest.mark.parametrize("prompt", ["café", "Größe", "€5", "at 20 °C", "¿Qué pasa?", "a logo ©2024™"])
def test_a_short_file_keeps_its_accents_and_symbols(read, encoding, prompt):
    for content in (f"prompt\n{prompt}\n", f"id,prompt\r\na,{prompt}\r\n", f'{{"prompt": "{prompt}"}}'):
        assert [row.work.body.prompt for row in read(content.encode(encoding))] == [prompt]


@pytest.mark.parametrize("encoding", ["utf-8", "cp1252", "utf-16-le", "utf-16-be"])
@pytest.mark.parametrize("text", ["Å", "Åå", "©2024™", "©2024™ ", "ÄÖÜäöüß", "§3 ±1", "½ cup"])
def test_symbols_at_the_very_start_do_not_change_the_encoding(read, encoding, text):
    for content in (f"prompt\n{text}", f"{text}\nprompt\n{text}\n"):
        assert [row.work.body.prompt for row in read(content.encode(encoding))] == [text.strip()]


@pytest.mark.parametrize("bad", ["a\0b", "a\0bc"])
def test_a_stray_nul_spoils_only_its_row(read, bad):
    first, second = read(f"prompt\né\n{bad}\n")
    assert (first.work.body.prompt, "NUL character" in second.error) == ("é", True)


def test_files_that_were_joined_may_each_have_a_mark_and_a_header(read):
    joined = "prompt\none\n".encode("utf-8-sig") + "prompt\ntwo\n".encode("utf-8-sig")
    assert [row.work.body.prompt for row in read(joined)] == ["one", "two"]


def test_what_is_guessed_or_skipped_earns_a_warning(read):
    read("Monday\nprompt,seed\ncafé,1\n".encode("cp1252"), seed="2")
    causes = ("read as Windows-1252", "Line 1 is above the header", "--set seed has no effect")
    assert [cause in warning for cause, warning in zip(causes, read.warnings, strict=True)] == [True] * 3


def test_plain_ascii_is_no_guess(read):
    read(b"prompt,seed\nabc def,1\n")
    assert read.warnings == []


@pytest.mark.parametrize("ending", ["“quoted”".encode(), b"\x81 is undefined", "café".encode()])
def test_a_file_in_two_encodings_is_read_with_a_warning(read, ending):
    first, _ = read("prompt\nGröße\n".encode("cp1252") + ending + b"\n")
    assert (first.work.body.prompt, "is a guess" in read.warnings[0]) == ("Größe", True)


def test_a_number_that_a_comma_may_have_split_earns_a_warning(read):
    read("prompt,guidance,seed\na,7,5\nb,7,5,\nc,7,,\n")
    assert read.warnings == ["Line 3 has more cells than the header. If 7,5 is one number, put it in quotes."]


def test_with_one_column_a_comma_is_part_of_the_prompt(read):
    assert [row.work.body.prompt for row in read('Prompt\nred, then blue; fast\n"a, b"\n')] == [
        "red, then blue; fast",
        "a, b",
    ]


@pytest.mark.parametrize(
    ("bad", "cause"),
    [
        ("x,a robot,many", "seed: should be a valid integer"),
        ("x,a robot,1.23457E+11", "a spreadsheet has rounded it"),
        ("x,a robot,1.000", "decimal or a thousands separator"),
        ("x,a robot,3.142", "decimal or a thousands separator"),
        ("x,,3", "prompt: this field is required"),
        ("x,a robot,3,in/none.png", "there is no file"),
        ("x,a robot,3,in/a.png,image", "a row of type image does not take it"),
        ("x,a robot,3,,film", "type: it should be video, image or question"),
        ("x,a robot,3,,,extra", "'extra' is under no column"),
        ('x,"a robot,3', "A quote is not closed"),
        ("x,a robot\0", "NUL character"),
        ("A,a robot", "line 2 uses 'a' too"),
    ],
)
def test_a_bad_csv_row_has_its_true_line_and_the_rest_are_read(read, bad, cause):
    first, second, third = read(f'id,prompt,seed,image,type\na,"two\nlines"\n\n{bad}\nc,"last, good"\n')
    assert [(row.line, isinstance(row, BadRow)) for row in (first, second, third)] == [(2, 0), (5, 1), (6, 0)]
    assert cause in second.error


@pytest.mark.parametrize(
    ("bad", "cause"),
    [
        ('{"prompt": "a",', "Not valid JSON"),
        ('{"prompt": "a"}, "seed": 3}', "more after the closing"),
        ('{"prompt": "a", "image": "in\\a.png"}', "Write a path with /"),
        ('{"prompt": "a", "prompt": "b"}', "prompt is given twice"),
        ('{"prompt": "a", "notes": NaN}', "NaN"),
        ('"a robot"', "it should be an object"),
        ('{"prompt": "a", "sead": 3}', "Did you mean 'seed'?"),
        ('{"question": "Why?", "steps": 3}', "a row of type question does not take it"),
        ('{"question": "Why?", "temperature": 9}', "temperature: should be less than"),
    ],
)
def test_a_bad_jsonl_row_has_its_line_and_the_rest_are_read(read, bad, cause):
    rows = read(f'{{"prompt": "one"}}\n\n{bad}\n{{"prompt": "two"}}', "rows.jsonl")
    assert [(row.line, isinstance(row, BadRow)) for row in rows] == [(1, False), (3, True), (4, False)]
    assert cause in rows[1].error


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        ("prompt,Sead\na,1\n", "the column 'Sead' is not known. Did you mean 'seed'"),
        ("promt,seed\na,1\n", "should name a column 'prompt' or 'question'"),
        (b"PK\x03\x04\x14\0", "sheet as CSV"),
        (b"\x89PNG\r\n\x1a\n\0\0", "is not text"),
        ("prompt,seed\n,\n", "has no rows"),
        ("", "has no rows"),
    ],
)
def test_a_file_that_cannot_be_used_is_refused_with_the_cause(read, content, cause):
    with pytest.raises(SettingsError, match=cause):
        read(content)


def test_any_id_gives_a_file_of_its_own_inside_the_folder(read):
    ids = ["../up", "/up", "a/b", "a_b", "a b", "..", ".batch", "-rf", "猫" * 300, "猫" * 301, 0, "take.mp4"]
    files = [row.file for row in read("\n".join(json.dumps({"id": name, "prompt": "a"}) for name in ids))]
    assert len(set(files)) == len(ids)
    assert not [file for file in files if "/" in file or file[0] in ".-" or len(file.encode()) > 230]
    assert files[-2:] == ["0.mp4", "take.mp4"]


def test_a_row_is_known_by_its_content_and_its_media(read, tmp_path):
    before = [row.name for row in read("prompt,image\none,in/a.png\ntwo\ntwo\n")]
    moved = [row.name for row in read("prompt,image\ntwo\nnew\ntwo\none,in/a.png\n")]
    assert (len(set(before)), set(before) < set(moved)) == (3, True)
    (tmp_path / "in/a.png").write_bytes(saved(disc("blue", (64, 64))))
    assert read("prompt,image\none,in/a.png\n")[0].name != before[0]


def test_a_row_has_the_name_that_the_last_release_gave_it(read):
    """Or a batch that is run again after an upgrade would render every row anew."""
    header = "type,prompt,seed,steps,best_of,size,temperature\n"
    rows = read(header + "video,a cup,1,2,2,480p,\nimage,a cup,1,2,,,\nquestion,Why?,1,,,,0.5\n")
    assert [row.file for row in rows] == ["a-cup-fb994a1703.mp4", "a-cup-f264345442.png", "why-d8e48f9b06.txt"]


def test_a_default_goes_to_the_rows_that_take_it_and_have_none(read):
    rows = read("prompt,question,steps\na,,\nb,,9\n,Why?,\n", num_inference_steps="4")
    assert [row.work.fields.get("num_inference_steps") for row in rows] == ["4", "9", None]
