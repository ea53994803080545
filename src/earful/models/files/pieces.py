"""The spelling of tokens in GPT-2 style tokenizer files, where each byte is one character."""

from collections.abc import Iterable


def byte_alphabet() -> list[str]:
    """The printable character that stands for each byte."""
    plain = {*range(0x21, 0x7F), *range(0xA1, 0xAD), *range(0xAE, 0x100)}
    stand_ins = iter(range(0x100, 0x200))
    return [chr(byte if byte in plain else next(stand_ins)) for byte in range(0x100)]


def piece_bytes(pieces: Iterable[str]) -> list[bytes]:
    """The bytes that each token stands for."""
    to_latin1 = {ord(character): byte for byte, character in enumerate(byte_alphabet())}
    return [piece.translate(to_latin1).encode("latin-1", "ignore") for piece in pieces]
