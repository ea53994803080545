"""Lists, languages and tracks, in the ways that people type them."""

from dataclasses import replace

import pytest

from earful import OptionError, Options
from earful.request.fields import fields_of
from earful.request.options import keywords_within_limits


@pytest.mark.parametrize(
    ("typed", "keywords"),
    [
        ("Fuchs,Shimerda, New York ,", ("Fuchs", "Shimerda", "New York")),
        (["TCP/IP,C#", "a\r\nb"], ("TCP/IP", "C#", "a", "b")),
        ("東京、大阪，京都", ("東京", "大阪", "京都")),
        ("10,000 Maniacs,B52,747", ("10,000 Maniacs", "B52", "747")),
    ],
)
def test_keywords_are_split(typed, keywords):
    assert Options(keywords=typed).keywords == replace(Options(keywords=typed)).keywords == keywords


def test_keywords_have_limits():
    names = [f"name{number}" for number in range(1001)]
    assert len(Options(keywords=names[:1000]).keywords) == 1000
    for too_many in (names, [",".join(names)], ["name0", "x" * 50_001]):
        with pytest.raises(OptionError, match="at most 1000 terms, with 50000 characters"):
            Options(keywords=too_many)
        assert Options(keywords=keywords_within_limits(too_many)).keywords[0] == "name0"


@pytest.mark.parametrize(
    ("typed", "codes"),
    [
        ("de en", ("de", "en")),
        ("DE EN", ("de", "en")),
        (["de-DE, english", "fra;de"], ("de", "en", "fr")),
        ("Haitian Creole french", ("ht", "fr")),
        ("pt BR, english (US)", ("pt", "en")),
    ],
)
def test_languages_are_split(typed, codes):
    assert Options(languages=typed).languages == codes


def test_an_unknown_language_in_a_list_is_named():
    with pytest.raises(OptionError, match="'klingon' is unknown"):
        Options(languages="de klingon")


@pytest.mark.parametrize(
    ("tags", "script"),
    [
        ("zh-CN zh_cn zh-Hans zh-SG zh-Hans-HK cmn-Hans-CN", "simplified"),
        ("zh-TW zh-Hant zh-HK zh-Hant-CN zh_TW.UTF-8 yue-HK", "traditional"),
        ("zh chinese en-HK", None),
    ],
)
def test_the_script_of_a_chinese_tag_is_kept(tags, script):
    for tag in tags.split():
        assert replace(Options(language=tag), vad=False).script == script
        assert Options(languages=f"de {tag}").script == script


@pytest.mark.parametrize(
    ("typed", "track"),
    [(1, 1), ("1", 1), (" 0 ", 0), ("2.0", 2), ("ALL", "all"), ("ger", "de"), ("Czech", "cs")],
)
def test_track_takes_a_number_a_language_or_all(typed, track):
    assert Options(track=typed).track == track
    assert Options(track=fields_of(Options)["track"].parse(typed)).track == track


@pytest.mark.parametrize("typed", [-1, "-1", 1.5, "1.5", "second", "9" * 400])
def test_other_tracks_are_refused(typed):
    with pytest.raises(OptionError, match="track must be"):
        Options(track=typed)
