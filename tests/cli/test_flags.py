"""How flags and variables are read, as docs/cli.md and docs/migrating.md promise."""

import pytest

from earful import Options
from earful.cli import serve
from earful.cli.flags import Parser, add_flags, read_flags
from earful.request.settings import ServerSettings

# The long flags of whisper-server 1.9 and voxtral-server, each with a value if it takes one.
FLAGS_OF_REPLACED_SERVERS = """
    host=::1 port=1 public=. request-path=/a inference-path=/b convert tmp-dir=. model=m threads=1
    processors=1 no-gpu device=0 flash-attn no-flash-attn ov-e-device=CPU dtw=tiny language=en
    detect-language translate prompt=a carry-initial-prompt offset-t=1 offset-n=1 duration=1
    best-of=2 beam-size=-1 max-context=-1 audio-ctx=0 entropy-thold=2.4 logprob-thold=-1
    no-speech-thold=0.6 no-fallback suppress-nst max-len=0 split-on-word word-thold=0.01
    no-timestamps no-language-probabilities diarize vad vad-model=m vad-threshold=0.5
    vad-min-speech-duration-ms=250 vad-min-silence-duration-ms=100 vad-max-speech-duration-s=30
    vad-speech-pad-ms=30 vad-samples-overlap=0.1 debug-mode print-colors print-realtime
    print-progress font-path=f max-tokens=4096 gpu=auto log-level=warn no-context
"""


def parsed(*words):
    parser = Parser(prog="earful serve")
    add_flags(parser, serve.FLAGS, show_rare=False)
    return parser.parse_args(words)


def test_a_flag_beats_its_variable_which_beats_the_default(monkeypatch):
    monkeypatch.setenv("EARFUL_MAX_QUEUE", "7")
    monkeypatch.setenv("EARFUL_VAD", "false")
    assert read_flags(ServerSettings, parsed()).max_queue == 7
    assert read_flags(ServerSettings, parsed("--max-queue", "9")).max_queue == 9
    assert [read_flags(Options, parsed(*words)).vad for words in ([], ["--vad"])] == [False, True]


def test_a_variable_separates_a_list_with_commas(monkeypatch):
    monkeypatch.setenv("EARFUL_API_KEY", "first, second")
    assert read_flags(ServerSettings, parsed()).api_key == ("first", "second")


@pytest.mark.parametrize("flag", FLAGS_OF_REPLACED_SERVERS.split())
def test_the_long_flags_of_the_replaced_servers_are_read(flag):
    arguments = parsed(*f"--{flag}".split("="))
    assert arguments != parsed()
    for group in serve.FLAGS:
        read_flags(group, arguments)


@pytest.mark.parametrize(
    ("value", "downloads", "method"),
    [("true", True, "auto"), ("0", False, None), ("Voices", True, "voices"),
     ("auto", True, "auto"), ("channels", False, "channels")],
)  # fmt: skip
def test_one_speakers_variable_suits_both_commands(monkeypatch, value, downloads, method):
    monkeypatch.setenv("EARFUL_SPEAKERS", value)
    assert read_flags(serve.FLAGS[0], parsed()).speakers is downloads
    assert read_flags(Options, parsed()).speakers == method
