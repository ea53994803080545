"""Turns a request's keywords and prompt, and the text before a window, into tokens."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from weakref import WeakKeyDictionary

from earful.models.whisper.vocabulary import Vocabulary
from earful.request.options import Options

_MOST_FAVOURED = 30


@dataclass(frozen=True)
class Hints:
    keywords: tuple[int, ...] = ()
    prose: tuple[int, ...] = ()  # the prompt, and then the text before the window
    symbols: tuple[int, ...] = ()  # tokens that would be banned, had the user not written them

    @property
    def tokens(self) -> tuple[int, ...]:
        return self.keywords + self.prose

    def weaker(self) -> list["Hints"]:
        """What to try if these hints mislead the model: only the keywords, and then nothing."""
        only_keywords = [replace(self, prose=())] if self.keywords and self.prose else []
        return [*only_keywords, Hints(symbols=self.symbols)] if self.tokens else []


# A request's windows share its options, so its hints are tokenised once and go when it ends.
_by_request: WeakKeyDictionary[Vocabulary, WeakKeyDictionary[Options, Hints]] = WeakKeyDictionary()


def hints_for(
    options: Options,
    context: str,
    vocabulary: Vocabulary,
    room: int,
    favoured: tuple[str, ...] = (),
) -> Hints:
    """At most `room` tokens. Keywords come first, then the prompt's end, then the context's.

    If not all keywords fit, the `favoured` ones take their place.
    """
    known = _by_request.setdefault(vocabulary, WeakKeyDictionary())
    if (hints := known.get(options)) is None:
        hints = known[options] = _tokenised(options.keywords, options.prompt, vocabulary, room)
    if favoured and len(hints.tokens) == room:
        hints = _tokenised(favoured[:_MOST_FAVOURED], options.prompt, vocabulary, room)
    room -= len(hints.tokens)
    room = room if options.max_context < 0 else min(room, options.max_context)
    return replace(hints, prose=hints.prose + _last(room, vocabulary.encode(context)))


def _tokenised(listed: Sequence[str], prose: str, vocabulary: Vocabulary, room: int) -> Hints:
    terms = f" {', '.join(listed)}." if listed else ""
    keywords = tuple(vocabulary.encode(terms)[:room])
    prompt = vocabulary.encode(f" {prose.strip()}".rstrip())
    symbols = vocabulary.non_speech_used_in(terms + prose)
    return Hints(keywords, _last(room - len(keywords), prompt), symbols)


def _last(count: int, tokens: list[int]) -> tuple[int, ...]:
    return tuple(tokens[-count:]) if count > 0 else ()
