"""The language of a window's text, and of each of its sentences."""

from hypothesis import given
from hypothesis import strategies as st

from earful.models.parakeet.vocabulary import EUROPEAN_LANGUAGES
from earful.text.identifying import identify, identify_sentences

SENTENCES = [
    " The train was late again, so we walked along the river to the old station.",
    " She wrote a long letter to her brother.",
    " Der Zug hatte schon wieder Verspätung, also gingen wir am Fluss entlang.",
    " Nous avons marché le long de la rivière.",
    " Okay.",
    " Ja.",
]


@given(st.lists(st.sampled_from(SENTENCES), min_size=1, max_size=4), st.sampled_from([None, "de"]))
def test_it_is_as_if_the_whole_and_each_sentence_were_read(sentences, expected):
    language, probability, codes = identify_sentences(sentences, EUROPEAN_LANGUAGES, expected)
    of_whole, whole_probability = identify("".join(sentences), EUROPEAN_LANGUAGES, expected)
    assert language == of_whole
    assert abs(probability - whole_probability) < 0.01
    assert codes == [identify(each, EUROPEAN_LANGUAGES, language)[0] for each in sentences]
