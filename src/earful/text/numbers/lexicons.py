"""The number words of each language, in lower case and without accents.

In a list, a slash divides the forms of one number, and "_" stands for a space inside a phrase.
"""

import re
from collections.abc import Iterable
from dataclasses import dataclass, field
from functools import cached_property


def word_set(text: str) -> frozenset[str]:
    return frozenset(text.split())


def numbered(text: str, values: Iterable[int]) -> dict[str, int]:
    pairs = zip(text.split(), values, strict=False)
    return {form: value for forms, value in pairs for form in forms.split("/")}


@dataclass(frozen=True, eq=False)
class Lexicon:
    from_zero: str  # up to nineteen
    from_twenty: str  # the tens
    joined: str  # how tens and a unit make one number, without spaces or hyphens
    from_hundred: str  # the hundreds that have a word of their own
    from_thousand: str  # each a thousand times the one before
    conjunction: str
    between: str
    percent: str
    decimal_marks: dict[str, str]
    articles: str  # the forms of "one" that also mean "a"
    vague_before: str  # "several hundred" is no number
    vague_after: str  # nor is "mille mercis"
    joined_to_one: str = ""  # one more pattern, for 21, 31 and so on
    before_hours: str = ""  # "a las veinte y cinco" is 20:05
    units: str = ""  # before which the numbers from ten to nineteen are in digits
    idioms: str = ""
    irregular: dict[str, int] = field(default_factory=dict)
    ordinal_pattern: str = "(?!)"  # words that make an ordinal of the number before them
    percent_sign: str = "%"
    thousands_mark: str = "."
    most_hundreds: int = 19  # as in "nineteen hundred"
    conjunction_after_hundreds: bool = True
    counts_millions_in_thousands: bool = False  # "dos mil millones"
    writes_one_word: bool = False  # "zweihundertdrei"

    @cached_property
    def below_hundred(self) -> dict[str, int]:
        small = numbered(self.from_zero, range(20))
        tens = numbered(self.from_twenty, range(20, 100, 10))
        compounds = {
            pattern.format(tens=ten, unit=unit, stem=ten[:-1]): tens[ten] + value
            for unit, value in small.items()
            if 0 < value < 10
            for pattern in f"{self.joined} {self.joined_to_one if value == 1 else ''}".split()
            for ten in tens
        }
        return compounds | small | tens | self.irregular

    @cached_property
    def hundreds(self) -> dict[str, int]:
        return numbered(self.from_hundred, range(100, 1000, 100))

    @cached_property
    def scales(self) -> dict[str, int]:
        return numbered(self.from_thousand, (10**3, 10**6, 10**9, 10**12))

    @cached_property
    def number_words(self) -> frozenset[str]:
        return frozenset(self.below_hundred | self.hundreds | self.scales)

    @cached_property
    def part_pattern(self) -> re.Pattern[str]:
        """Finds the parts of a number that is written as one word."""
        parts = sorted(self.number_words | {self.conjunction}, key=len, reverse=True)
        return re.compile("|".join(parts))


ENGLISH = Lexicon(
    from_zero="zero one two three four five six seven eight nine ten eleven twelve thirteen "
    "fourteen fifteen sixteen seventeen eighteen nineteen",
    from_twenty="twenty thirty forty fifty sixty seventy eighty ninety",
    joined="{tens}{unit}",
    from_hundred="hundred",
    from_thousand="thousand million billion trillion",
    conjunction="and",
    between="between",
    percent="percent per_cent",
    decimal_marks={"point": ".", "dot": "."},
    articles="a",
    vague_before="few several couple couple_of many some half",
    vague_after="past commandments",
    ordinal_pattern="first|second|(third|(four|fif|six|seven|eigh|nin|ten|eleven|twelf"
    r"|\w+teen|\w+tie|hundred|thousand|\w+illion)th)s?",
    thousands_mark=",",
    most_hundreds=99,
)

_FRENCH_TEENS = "dix onze douze treize quatorze quinze seize dixsept dixhuit dixneuf"

LEXICONS = {
    "en": ENGLISH,
    "de": Lexicon(
        from_zero="null eins/ein/eine/einer zwei/zwo drei vier funf sechs sieben acht neun zehn "
        "elf zwolf dreizehn vierzehn funfzehn sechzehn siebzehn achtzehn neunzehn",
        from_twenty="zwanzig dreissig vierzig funfzig sechzig siebzig achtzig neunzig",
        joined="{unit}und{tens}",
        from_hundred="hundert",
        from_thousand="tausend million/millionen milliarde/milliarden billion/billionen",
        conjunction="und",
        between="zwischen",
        percent="prozent",
        units="euro dollar franken grad uhr minuten stunden sekunden kilometer meter kilo",
        decimal_marks={"komma": ","},
        articles="ein eine einer",
        vague_before="paar mehrere mehreren einige einigen viele vielen wenige etliche die der",
        vague_after="dank",
        percent_sign=" %",
        writes_one_word=True,
    ),
    "fr": Lexicon(
        from_zero=f"zero un/une deux trois quatre cinq six sept huit neuf {_FRENCH_TEENS}",
        from_twenty="vingt trente quarante cinquante soixante septante "
        "quatrevingt/quatrevingts/huitante nonante",
        joined="{tens}{unit}",
        joined_to_one="{tens}et{unit}",
        irregular={
            tens + teen: value + more
            for tens, value in (("soixante", 70), ("quatrevingt", 90))
            for more, teen in enumerate(_FRENCH_TEENS.split())
        }
        | {"soixanteetonze": 71},
        from_hundred="cent/cents",
        from_thousand="mille million/millions milliard/milliards billion/billions",
        conjunction="et",
        between="entre",
        percent="pourcent pourcents pour_cent",
        units="euros dollars degres heures minutes secondes kilometres metres kilos",
        decimal_marks={"virgule": ","},
        articles="un une",
        vague_before="pour des quelques plusieurs le",
        vague_after="merci mercis fois feuille feuilles pattes",
        idioms="cent_pour_cent",  # "wholly"
        ordinal_pattern=r"\w+iemes?",
        percent_sign=" %",
        thousands_mark=" ",
        conjunction_after_hundreds=False,
    ),
    "es": Lexicon(
        from_zero="cero uno/un/una dos tres cuatro cinco seis siete ocho nueve diez once doce "
        "trece catorce quince dieciseis diecisiete dieciocho diecinueve",
        from_twenty="veinte treinta cuarenta cincuenta sesenta setenta ochenta noventa",
        joined="{tens}y{unit} {stem}i{unit}",
        from_hundred="cien/ciento doscientos/doscientas trescientos/trescientas "
        "cuatrocientos/cuatrocientas quinientos/quinientas seiscientos/seiscientas "
        "setecientos/setecientas ochocientos/ochocientas novecientos/novecientas",
        from_thousand="mil millon/millones millardo/millardos billon/billones",
        conjunction="y",
        between="entre",
        percent="por_ciento por_cien porciento",
        units="euros dolares pesos grados horas minutos segundos kilometros metros kilos",
        decimal_marks={"coma": ",", "punto": "."},
        articles="un una",
        idioms="cien_por_cien",
        before_hours="las",
        vague_before="por varios",
        vague_after="gracias veces perdones disculpas",
        percent_sign=" %",
        most_hundreds=0,
        conjunction_after_hundreds=False,
        counts_millions_in_thousands=True,
    ),
    "pt": Lexicon(
        from_zero="zero um/uma dois/duas tres quatro cinco seis sete oito nove dez onze doze treze "
        "catorze/quatorze quinze dezesseis/dezasseis dezessete/dezassete dezoito "
        "dezenove/dezanove",
        from_twenty="vinte trinta quarenta cinquenta sessenta setenta oitenta noventa",
        joined="{tens}e{unit}",
        from_hundred="cem/cento duzentos/duzentas trezentos/trezentas quatrocentos/quatrocentas "
        "quinhentos/quinhentas seiscentos/seiscentas setecentos/setecentas "
        "oitocentos/oitocentas novecentos/novecentas",
        from_thousand="mil milhao/milhoes bilhao/bilhoes trilhao/trilhoes/biliao/bilioes",
        conjunction="e",
        between="entre",
        percent="por_cento porcento",
        units="euros dolares reais graus horas minutos segundos quilometros metros quilos",
        decimal_marks={"virgula": ","},
        articles="um uma",
        before_hours="as das",
        vague_before="por varios",
        vague_after="vezes desculpas perdoes",
        most_hundreds=0,
        counts_millions_in_thousands=True,
    ),
    "it": Lexicon(
        from_zero="zero uno/un/una due tre quattro cinque sei sette otto nove dieci undici dodici "
        "tredici quattordici quindici sedici diciassette diciotto diciannove",
        from_twenty="venti trenta quaranta cinquanta sessanta settanta ottanta novanta",
        joined="{tens}{unit} {stem}{unit}",
        from_hundred="cento",
        from_thousand="mille/mila milione/milioni miliardo/miliardi",
        conjunction="e",
        between="tra fra",
        percent="per_cento percento",
        units="euro dollari gradi ore minuti secondi chilometri metri chili",
        decimal_marks={"virgola": ","},
        articles="un una",
        vague_before="per grazie i dei dai ai nei sui forti",  # "venti" are also winds
        vague_after="grazie volte forti",
        most_hundreds=9,
        writes_one_word=True,
    ),
    "nl": Lexicon(
        from_zero="nul een twee drie vier vijf zes zeven acht negen tien elf twaalf dertien "
        "veertien vijftien zestien zeventien achttien negentien",
        from_twenty="twintig dertig veertig vijftig zestig zeventig tachtig negentig",
        joined="{unit}en{tens}",
        from_hundred="honderd",
        from_thousand="duizend miljoen miljard biljoen",
        conjunction="en",
        between="tussen",
        percent="procent percent",
        units="euro dollar graden uur minuten seconden kilometer meter kilo",
        decimal_marks={"komma": ","},
        articles="een",
        vague_before="paar enkele meerdere vele",
        vague_after="maal",
        most_hundreds=99,
        writes_one_word=True,
    ),
}
