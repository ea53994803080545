"""Language codes and names, and the many ways that clients spell them."""

import re
from collections.abc import Iterable
from typing import Literal

from earful.errors import OptionError, quoted

Script = Literal["simplified", "traditional"]

# In the order of Whisper's language tokens.
_CODES_AND_NAMES = """
    en:english zh:chinese de:german es:spanish ru:russian ko:korean fr:french ja:japanese
    pt:portuguese tr:turkish pl:polish ca:catalan nl:dutch ar:arabic sv:swedish it:italian
    id:indonesian hi:hindi fi:finnish vi:vietnamese he:hebrew uk:ukrainian el:greek ms:malay
    cs:czech ro:romanian da:danish hu:hungarian ta:tamil no:norwegian th:thai ur:urdu
    hr:croatian bg:bulgarian lt:lithuanian la:latin mi:maori ml:malayalam cy:welsh sk:slovak
    te:telugu fa:persian lv:latvian bn:bengali sr:serbian az:azerbaijani sl:slovenian
    kn:kannada et:estonian mk:macedonian br:breton eu:basque is:icelandic hy:armenian
    ne:nepali mn:mongolian bs:bosnian kk:kazakh sq:albanian sw:swahili gl:galician
    mr:marathi pa:punjabi si:sinhala km:khmer sn:shona yo:yoruba so:somali af:afrikaans
    oc:occitan ka:georgian be:belarusian tg:tajik sd:sindhi gu:gujarati am:amharic
    yi:yiddish lo:lao uz:uzbek fo:faroese ht:haitian_creole ps:pashto tk:turkmen nn:nynorsk
    mt:maltese sa:sanskrit lb:luxembourgish my:myanmar bo:tibetan tl:tagalog mg:malagasy
    as:assamese tt:tatar haw:hawaiian ln:lingala ha:hausa ba:bashkir jw:javanese
    su:sundanese yue:cantonese
"""
LANGUAGE_NAMES = {
    code: name.replace("_", " ")
    for code, name in (pair.split(":") for pair in _CODES_AND_NAMES.split())
}
_OTHER_SPELLINGS = {
    "my": "burmese", "ca": "valencian", "nl": "flemish", "ht": "haitian", "ps": "pushto",
    "pa": "panjabi", "ro": "moldavian moldovan", "si": "sinhalese", "es": "castilian",
    "zh": "mandarin", "jw": "jv", "he": "iw", "no": "nb", "id": "in", "tl": "filipino",
    "fa": "farsi",
}  # fmt: skip
# ISO 639-2, in which media files label their tracks. Some languages have two such codes.
_THREE_LETTER_CODES = """
    en:eng zh:zho:chi:cmn de:deu:ger es:spa ru:rus ko:kor fr:fra:fre ja:jpn pt:por tr:tur pl:pol
    ca:cat nl:nld:dut ar:ara sv:swe it:ita id:ind hi:hin fi:fin vi:vie he:heb uk:ukr el:ell:gre
    ms:msa:may cs:ces:cze ro:ron:rum da:dan hu:hun ta:tam no:nor:nob th:tha ur:urd hr:hrv bg:bul
    lt:lit la:lat mi:mri:mao ml:mal cy:cym:wel sk:slk:slo te:tel fa:fas:per lv:lav bn:ben sr:srp
    az:aze sl:slv kn:kan et:est mk:mkd:mac br:bre eu:eus:baq is:isl:ice hy:hye:arm ne:nep mn:mon
    bs:bos kk:kaz sq:sqi:alb sw:swa gl:glg mr:mar pa:pan si:sin km:khm sn:sna yo:yor so:som af:afr
    oc:oci ka:kat:geo be:bel tg:tgk sd:snd gu:guj am:amh yi:yid uz:uzb fo:fao ht:hat ps:pus tk:tuk
    nn:nno mt:mlt sa:san lb:ltz my:mya:bur bo:bod:tib tl:tgl:fil mg:mlg as:asm tt:tat ln:lin ha:hau
    ba:bak jw:jav su:sun
"""
_CODE_BY_SPELLING = {
    spelling: code
    for code, name in LANGUAGE_NAMES.items()
    for spelling in (code, name, *_OTHER_SPELLINGS.get(code, "").split())
} | {
    spelling: code
    for code, *spellings in (entry.split(":") for entry in _THREE_LETTER_CODES.split())
    for spelling in spellings
}
# A named script comes before a region's usual one, so that zh-Hans-HK is simplified.
_SCRIPT_BY_SUBTAG: dict[str, Script] = {
    "hans": "simplified", "hant": "traditional", "simplified": "simplified",
    "traditional": "traditional", "cn": "simplified", "sg": "simplified", "my": "simplified",
    "tw": "traditional", "hk": "traditional", "mo": "traditional",
}  # fmt: skip
# One language of a list. A region stays with its language, as in "pt BR" or "english (US)".
_LISTED_LANGUAGE = re.compile(
    r"(?i:haitian creole)|[a-z]{2,3} [A-Z]{2}\b(?!-)|[^\s,;(]+(?: ?\([^(),]*\))?"
)


def known_code(spelling: str) -> str | None:
    """`en-US`, `EN`, `eng` and `english` give `en`. What names no known language gives None."""
    folded = spelling.strip().lower()
    return _CODE_BY_SPELLING.get(folded) or _CODE_BY_SPELLING.get(re.split("[-_ ]", folded)[0])


def language_code(spelling: str, param: str = "language") -> str | None:
    """`auto` and nothing give None, which means detect. An unknown language is refused."""
    code = known_code(spelling)
    if code is None and spelling.strip().lower() not in ("", "auto"):
        raise OptionError(
            f"{param} {quoted(spelling)} is unknown: give a code such as 'en', "
            "an English name such as 'german', or 'auto'",
            param,
        )
    return code


def listed_languages(items: Iterable[str]) -> list[str]:
    """Each item may hold several spellings, set apart by commas or spaces."""
    found = (match[0] for item in items for match in _LISTED_LANGUAGE.finditer(item))
    return list(dict.fromkeys(found))


def region_of(spelling: str) -> str | None:
    """`pt-BR` gives `BR`."""
    subtags = re.findall("[A-Z]+", spelling.upper())[1:]
    return next((subtag for subtag in subtags if len(subtag) == 2), None)


def script_of(spelling: str) -> Script | None:
    """The Chinese characters that a tag such as `zh-TW` or `zh-Hans` asks for."""
    if known_code(spelling) not in ("zh", "yue"):
        return None
    subtags = re.findall("[a-z]+", spelling.lower())[1:]
    return next((script for tag, script in _SCRIPT_BY_SUBTAG.items() if tag in subtags), None)
