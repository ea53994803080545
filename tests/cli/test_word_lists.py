"""Keywords and replacements, as people type them and as spreadsheets save them."""

import csv
import io

import pytest
from hypothesis import given
from hypothesis import strategies as st

from earful import OptionError, Options
from earful.cli.word_lists import with_word_lists
from harness import spoken
from tests.cli.test_flags import parsed
from tests.programs import earful

PAIRS = [("shivon", "Siobhán"), ("smith", "Smith, Jr."), ("well, then", 'a "b"; c'), ("e", "E=mc2")]
KEYWORDS = ["Zoë", "C#", "10,000 Maniacs", '12" single']


@pytest.fixture(scope="module")
def read(tmp_path_factory):
    path = tmp_path_factory.mktemp("lists") / "list.csv"

    def read(kind, content):
        path.write_bytes(content if isinstance(content, bytes) else content.encode())
        return getattr(with_word_lists(Options(), parsed(f"--{kind}-file", str(path))), kind)

    return read


@st.composite
def exports(draw, header, rows):
    """The table, as a spreadsheet might save it."""
    layout = draw(st.sampled_from(["bare", "header", "notes", "reversed"]))
    table = [list(row) for row in (rows if layout == "bare" else [header, *rows])]
    if layout == "notes":
        table = [["My list"], *([*row, "note"] for row in table)]
    if layout == "reversed":
        table = [row[::-1] for row in table]
    table.insert(draw(st.integers(0, len(table))), [])
    left, width = draw(st.integers(0, 1)), max(map(len, table)) + draw(st.integers(0, 1))
    text = io.StringIO()
    csv.writer(
        text,
        delimiter=draw(st.sampled_from(",;\t")),
        quoting=draw(st.sampled_from([csv.QUOTE_MINIMAL, csv.QUOTE_ALL])),
        lineterminator=draw(st.sampled_from(["\n", "\r\n", "\r"])),
    ).writerows([""] * left + row + [""] * (width - len(row)) for row in table)
    return text.getvalue().encode(draw(st.sampled_from(["utf-8", "utf-8-sig", "utf-16"])))


@given(exports(("Heard", "Written"), PAIRS))
def test_a_table_of_replacements(read, content):
    assert read("replacements", content) == tuple(map("=".join, PAIRS))


@given(exports(("Keyword",), [(keyword,) for keyword in KEYWORDS]))
def test_a_table_of_keywords(read, content):
    assert read("keywords", content) == tuple(KEYWORDS)


@pytest.mark.parametrize(
    ("typed", "pairs"),
    [
        ("# Names\r\n a b = C \r\rd=E", ("a b=C", "d=E")),
        ("well, then=so\nsmith=Smith, Jr.", ("well, then=so", "smith=Smith, Jr.")),
        ('heard=written;\n"a=B; c";\n;\nd=E;', ("a=B; c", "d=E")),
        ("sep=;\nfrom;to\na;B", ("a=B",)),
        ('```csv\nnew york,"New\r\nYork"\n```', ("new york=New York",)),
        ("semicolon=;", ("semicolon=;",)),
        ("light => Lampe", ("light=Lampe",)),
        ("a=B\nold=new", ("a=B", "old=new")),
    ],
)
def test_typed_replacements(read, typed, pairs):
    assert read("replacements", typed) == pairs


def test_typed_keywords(read):
    typed = "Zoë\nWord\n# more\n10,000 Maniacs, C#; Kew"
    assert read("keywords", typed) == ("Zoë", "Word", "10,000 Maniacs", "C#", "Kew")


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        ("zoe=Zoë Smith".encode("cp1252"), "save it as UTF-8"),
        ("a,B\n\nc,D,E\n", "line 3: .* more than two columns"),
        ("a;B\nc;\n", "line 2: .* not 'c'"),
        ("heard,written\na,\n", "line 2: "),
    ],
)
def test_what_is_ambiguous_is_named(read, content, cause):
    with pytest.raises(OptionError, match=cause):
        read("replacements", content)


def test_an_export_reaches_the_transcript(tmp_path):
    (tmp_path / "names.txt").write_text("From\tTo\r\nthe garden\tKew\r\n\t\r\n", "utf-16")
    flags = ("-m", "tiny", "--replacements-file", tmp_path / "names.txt")
    assert "played in Kew until" in earful("transcribe", spoken.PATHS["garden"], *flags).stdout
