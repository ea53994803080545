"""Short-lived secrets, with which a web page opens the live socket without holding the key."""

import hashlib
import math
import secrets
import sys
import time
from dataclasses import dataclass

from fastapi import APIRouter, Request
from starlette.requests import HTTPConnection

from earful.errors import KeyRequiredError, OptionError, QueueFullError
from earful.formats.openai import Json
from earful.request.fields import Declared, declare, fields_of
from earful.request.settings import MIB
from earful.server.api.realtime.configuration import Configuration, as_object
from earful.server.body.upload import read_json_object
from earful.server.http import access
from earful.server.http.exchange import Exchange
from earful.server.http.service import Service

router = APIRouter(prefix="/v1/realtime", tags=["OpenAI"])

# OpenAI's SDK runs in a browser only with a key that starts with ek_.
_PREFIX = "ek_earful_"
# Secrets are held in memory with their sessions' settings. One client may take half of this.
_MAX_BYTES = 64 * MIB
OVERHEAD_BYTES = 4096  # of one secret, besides its texts


@dataclass(frozen=True, kw_only=True)
class _Life(Declared):
    seconds: int = declare(600, "For how long the secret opens connections.", low=10, high=7200)


@dataclass(frozen=True)
class Grant:
    client: str  # who asked for it; its connections count against that client
    configuration: Configuration | None  # None for a token, which opens Deepgram's routes
    expires_at: int
    size_bytes: int


class Grants:
    def __init__(self) -> None:
        self._by_digest: dict[bytes, Grant] = {}

    @staticmethod
    def of(request: HTTPConnection) -> "Grants":
        grants: Grants = request.app.state.grants
        return grants

    def add(self, grant: Grant) -> str:
        """Returns its secret."""
        now = time.time()
        self._by_digest = {key: g for key, g in self._by_digest.items() if g.expires_at > now}
        held = [*self._by_digest.values(), grant]
        own_bytes = sum(each.size_bytes for each in held if each.client == grant.client)
        if own_bytes > _MAX_BYTES // 2 or sum(each.size_bytes for each in held) > _MAX_BYTES:
            raise QueueFullError("too many client secrets are unexpired: give them a shorter life")
        secret = _PREFIX + secrets.token_hex(24)
        self._by_digest[hashlib.sha256(secret.encode()).digest()] = grant
        return secret

    def offered_by(self, request: HTTPConnection, is_token: bool = False) -> Grant | None:
        """None if the request offers a key, or nothing, in place of a secret."""
        offered = next(iter(access.offered_keys(request)), b"")
        if not offered.startswith(_PREFIX.encode()):
            return None
        grant = self._by_digest.get(hashlib.sha256(offered).digest())
        if grant is None or grant.expires_at <= time.time():
            raise KeyRequiredError("the client secret has expired, or is not from this server")
        if is_token != (grant.configuration is None):
            raise KeyRequiredError("the client secret was made for another route")
        return grant


@router.post("/client_secrets")
async def client_secrets(request: Request) -> Json:
    """Makes a secret that opens /v1/realtime, and nothing else, until it expires."""
    body = await read_json_object(request)
    if as_object(body.get("session"), "session").get("type", "transcription") != "transcription":
        raise OptionError("session.type must be 'transcription': this server only listens", "type")
    life_s = _life_s(body.get("expires_after"), "expires_after")
    secret, session = _granted(request, body.get("session"), life_s, is_beta=False)
    return secret | {"session": session | {"expires_at": secret["expires_at"]}}


@router.post("/transcription_sessions")
async def transcription_sessions(request: Request) -> Json:
    """The beta form of /v1/realtime/client_secrets."""
    body = await read_json_object(request)
    asked = as_object(body.get("client_secret"), "client_secret").get("expires_at")
    secret, session = _granted(request, body, _life_s(asked, "expires_at"), is_beta=True)
    return session | {"modalities": ["text"], "client_secret": secret}


def _life_s(given: object, name: str) -> int:
    seconds = as_object(given, name).get("seconds")
    field = fields_of(_Life)["seconds"]
    return int(field.default if seconds is None else field.parse(seconds, f"{name}.seconds"))


def _granted(request: Request, session: object, life_s: int, is_beta: bool) -> tuple[Json, Json]:
    """The secret and the session, each as the reply shows it."""
    service, exchange = Service.of(request), Exchange.of(request)
    initial = Configuration.initial(service.live_defaults)
    asked = initial.updated(session, service.settings)
    service.settle_live(asked.model, asked.options, bool(asked.rules))  # refuses the impossible
    options = asked.options
    texts = (asked.model, options.prompt, *options.keywords, *options.replacements)
    texts += options.known_speaker_references
    size_bytes = OVERHEAD_BYTES + sum(map(sys.getsizeof, texts))
    grant = Grant(exchange.account.client, asked, math.ceil(time.time()) + life_s, size_bytes)
    secret = {"value": Grants.of(request).add(grant), "expires_at": grant.expires_at}
    return secret, asked.described(f"sess_{exchange.id}", is_beta)
