"""Language codes and names, and the many ways that clients spell them."""

import re

from earful.errors import OptionError, quoted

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
    "my": "burmese", "ca": "valencian", "nl": "flemish nld dut", "ht": "haitian", "ps": "pushto",
    "pa": "panjabi", "ro": "moldavian moldovan", "si": "sinhalese", "es": "castilian spa",
    "zh": "mandarin cmn zho chi", "jw": "jv", "he": "iw heb", "no": "nb nor", "id": "in",
    "tl": "fil filipino", "fa": "farsi", "en": "eng", "de": "deu ger", "fr": "fra fre",
    "it": "ita", "pt": "por", "ru": "rus", "ja": "jpn", "ko": "kor",
}  # fmt: skip
_CODE_BY_SPELLING = {
    spelling: code
    for code, name in LANGUAGE_NAMES.items()
    for spelling in (code, name, *_OTHER_SPELLINGS.get(code, "").split())
}


def language_code(spelling: str, param: str = "language") -> str | None:
    """`en-US`, `EN` and `english` give `en`; `auto` and nothing give None, meaning detect."""
    folded = spelling.strip().lower()
    if folded in ("", "auto"):
        return None
    code = _CODE_BY_SPELLING.get(folded) or _CODE_BY_SPELLING.get(re.split("[-_ ]", folded)[0])
    if code is None:
        raise OptionError(
            f"{param} {quoted(spelling)} is unknown: give a code such as 'en', "
            "an English name such as 'german', or 'auto'",
            param,
        )
    return code
