"""Spoken sentences and their written forms. One with no arrow must stay as it is."""

_LINES = {
    "en": """
One of them said that no one would wait a second.
It's fifty fifty, a fifty-fifty chance, twenty four seven.
At one point two people left. At that point five people left.
in the twenty first century, after a twenty second delay
the one hundred and first airborne
a few hundred thousand people and a couple of hundred dollars
half a million dollars, a hundred times, one in a million
between a hundred and five thousand
one, two, three, go
Eleven, ten, nine, eight
two or three days, from nine to five, at twenty to six or half past ten
It costs nineteen ninety nine, or two fifty each.
in fifteen twenty minutes, with twenty twenty vision
when I was eighteen nineteen, with like twenty thirty of them
the score was twenty one nineteen
The scores were seven, nine, eight, six.
two twenty dollar bills and my two cents
six degrees of separation
Which one am I? Am I a B student? I I I think so.
You may first ask why they march first.
She misses Paris. Hey mister, I need help.
vitamins A, C, E
the dot com bubble
Read more at yahoo.com, or see the follow-up at example.com.
catch-twenty-two
We have 3.5 million and 20 percent, 1, 2, 3, at 2:30 p.m. on March 3rd, 415-555-0198.
three hundred sixty five days -> 365 days
a hundred and twenty people -> 120 people
one thousand, two hundred and thirty-four -> 1234
in two thousand, three hundred people came -> in 2000, 300 people came
six hundred fifty thousand meals -> 650,000 meals
between one hundred and two hundred -> between 100 and 200
a twenty-five-year-old man -> a 25-year-old man
He said "twenty five" (thirty percent). -> He said "25" (30%).
at this point twenty percent agree -> at this point 20% agree
It rose point five percent. -> It rose 0.5%.
twelve and a half percent -> 12.5%
four to seven per cent -> 4 to 7%
three point one four one five nine -> 3.14159
It stands at one point two million. -> It stands at 1.2 million.
two and a half million dollars -> $2.5 million
twenty five hundred euros -> €2,500
one dollar and five cents -> $1.05
five dollars fifty -> $5.50
five to ten dollars -> 5 to 10 dollars
Give twelve point five milligrams, then five milligrams. -> Give 12.5 mg, then 5 mg.
minus five degrees -> minus 5 degrees
version three point twelve point one -> version 3.12.1
page five of ten -> page 5 of 10
born on march third, nineteen eighty seven -> born on March 3, 1987
May twenty first twenty twenty -> May 21, 2020
the fourth of July -> the 4th of July
in ten sixty six, nineteen oh five and two thousand and five -> in 1066, 1905 and 2005
I gave him fifteen twenties. -> I gave him 15 twenties.
from twenty to one hundred -> from 20 to 100
pay invoice twelve at acme dot com -> pay invoice 12 at acme.com
the nineteen eighties -> the 1980s
our twenty twenty one bonds -> our 2021 bonds
from nine thirty to ten fifteen -> from 9:30 to 10:15
at seven oh five or three p m -> at 7:05 or 3 pm
at four forty five p.m. -> at 4:45 p.m.
set an alarm for six twenty -> set an alarm for 6:20
pressure is one forty over ninety -> pressure is 140/90
port eighty eighty -> port 8080
two twenty one Baker Street, apartment four B. -> 221 Baker Street, apartment 4B.
Nine oh two one oh. -> 90210.
my pin is one two three four -> my pin is 1234
four one five. five five five. Zero one nine eight. -> 415-555-0198.
four, one, five, five, five, five, zero, one, nine, eight -> 415-555-0198
415 five five five 0198 -> 415-555-0198
one eight hundred five five five one two one two -> 1-800-555-1212
oh two oh seven nine four six double oh one two -> 02079460012
It is nine four one oh seven. Two people live there. -> It is 94107. Two people live there.
4111, one one one one, one one one one, one one one one -> 4111 1111 1111 1111
That's K, O, W, A, L, S, K, I. -> That's K-O-W-A-L-S-K-I.
the F B I said -> the FBI said
My email is John. Smith forty two at gmail dot com. -> My email is john.smith42@gmail.com.
jane underscore doe at yahoo dot com -> jane_doe@yahoo.com
email me at bob at example dot org -> email me at bob@example.org
look at example dot co dot uk -> look at example.co.uk
Dear misses Smith, mister Jones called. -> Dear Mrs. Smith, Mr. Jones called.
mister and misses Smith -> Mr. and Mrs. Smith
""",
    "de": """
Gib acht, ein paar hundert Leute wollen eine Million, tausend Dank.
im Jahr zweitausend ein Haus
zwischen zwei und zwanzig Leuten
der dreiundzwanzigste
dreiundzwanzig Leute und zweihundertfünfzig Hunde -> 23 Leute und 250 Hunde
null Komma null fünf Prozent -> 0,05 %
zwei Komma fünf Millionen -> 2,5 Millionen
zwei Millionen dreihunderttausend -> 2.300.000
""",
    "fr": """
un livre neuf du dix-septième siècle, mille mercis
le vingt et unième jour
dix-sept personnes, sûres à cent pour cent
dix-sept euros -> 17 euros
d'un million deux cent mille
quatre-vingt-dix-sept euros, soixante et onze ans -> 97 euros, 71 ans
trois virgule vingt-cinq pour cent -> 3,25 %
à quatre-vingts pourcent -> à 80 %
entre vingt et trente -> entre 20 et 30
""",
    "es": """
una casa, un millón y mil gracias
a las veinte y cinco
entre treinta y cinco personas
veintiún años y treinta y cinco días -> 21 años y 35 días
dos mil quinientos millones -> 2500 millones
tres coma cinco por ciento -> 3,5 %
""",
    "pt": """
um milhão e meio
vinte é um número -> 20 é um número
dois mil e vinte e quatro -> 2024
entre cem e duzentos -> entre 100 e 200
três vírgula cinco por cento -> 3,5%
""",
    "it": """
i venti del nord, grazie mille
tu sei cento volte meglio
centottantuno anni -> 181 anni
un milione e duecentomila -> 1.200.000
tre virgola cinque per cento -> 3,5%
""",
    "nl": """
een man en honderden mensen
een honderd jaar oude boom
tweeëntwintig jaar -> 22 jaar
drie komma vijf procent -> 3,5%
één procent -> 1%
""",
}

CASES = {
    language: [
        (line.split(" -> ")[0], line.split(" -> ")[-1]) for line in lines.strip().splitlines()
    ]
    for language, lines in _LINES.items()
}
