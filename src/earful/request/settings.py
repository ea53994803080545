"""How a process runs: its models' share of the machine, and the server's limits and access."""

import base64
import ipaddress
import math
import re
from dataclasses import dataclass
from typing import Literal, TypeVar

from earful.errors import OptionError, TooLargeError, quoted
from earful.request.fields import Declared, declare

T = TypeVar("T")

DEFAULT_MODEL = "auto"
CACHE_DIR_HELP = "Folder for converted models. By default, the user's cache folder."
MIB = 1 << 20
GIB = 1 << 30
HOST_NAME = re.compile(r"(?:[a-z0-9_-]+\.)*[a-z0-9_-]*[a-z][a-z0-9_-]*")


@dataclass(frozen=True, kw_only=True)
class EngineSettings(Declared):
    """How models are run."""

    threads: int | None = declare(
        None, "Compute threads in total. By default, the cores that the process may use.",
        low=1, high=1024, short="-t",
    )  # fmt: skip
    workers: int | None = declare(
        None, "Workers that take windows in parallel. By default, as many as suit the model.",
        low=1, high=256, aliases=("processors",), short="-p",
    )  # fmt: skip
    precision: Literal["int8", "float32"] = declare(
        "int8", "int8 is fast, and means float16 on PyTorch. float32 is the unmodified model."
    )
    kernels: Literal[
        "auto", "amx", "avx512", "avx512bw", "avxvnni", "avx2", "i8mm", "neon", "portable"
    ] = declare(
        "auto", "Instruction set of the CPU kernels. auto takes the fastest one that works.",
        rare=True,
    )  # fmt: skip
    fold: bool = declare(True, "Fold the padding of short windows, which makes them much cheaper.")
    gpu: Literal["auto", "cuda", "metal", "vulkan", "none"] = declare(
        "auto", "Kind of GPU to use. auto takes the best one there is, or else the CPU."
    )
    no_gpu: bool = declare(False, "The same as --gpu none.", short="-ng", rare=True)
    device: int | None = declare(
        None, "Which GPU of that kind, counted from 0.", low=0, short="-dev", rare=True
    )
    engine: Literal["auto", "own", "gguf", "torch"] = declare(
        "auto", "Insist on Earful's own engine, on the GGUF engine, or on PyTorch even without a "
        "GPU.", rare=True,
    )  # fmt: skip
    auto_fallback: str = declare(
        "small", "The Whisper model that --model auto uses for what Parakeet cannot do."
    )
    auto_parakeet: str = declare(
        "parakeet", "The model of Parakeet's architecture that --model auto uses.", rare=True
    )
    cache_dir: str | None = declare(None, CACHE_DIR_HELP, rare=True)
    vad_model: str | None = declare(
        None, "A Silero sequence model in ONNX format, in place of the built-in one.",
        short="-vm", rare=True,
    )  # fmt: skip
    speaker_model: str | None = declare(
        None, "A speaker embedding model in ONNX format, in place of the hub's.", rare=True
    )
    voices: str | None = declare(None, "A folder of known voices, each in a file such as Zoë.wav.")
    max_duration: float = declare(
        86_400.0, "Refuse recordings longer than this many seconds.", low=0.001, high=1e9, rare=True
    )

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.no_gpu:
            self._settle("gpu", "none")

    def check_duration(self, duration_s: float) -> None:
        if duration_s > self.max_duration:
            raise TooLargeError(
                f"the audio is longer than {self.max_duration:g} s (--max-duration)", "file"
            )

    def chosen_among(self, gpus: list[T]) -> list[T]:
        """All of them, unless --device names one."""
        if self.device is None or not gpus:
            return gpus
        if self.device >= len(gpus):
            raise OptionError(f"--device is {self.device}, but the last GPU is {len(gpus) - 1}")
        return [gpus[self.device]]


@dataclass(frozen=True, kw_only=True)
class ServerSettings(Declared):
    """Where the server listens, whom it serves and how much it accepts."""

    host: str = declare("127.0.0.1", "Address to listen on.")
    port: int = declare(8080, "Port to listen on; 0 picks a free one.", low=0, high=65_535)
    api_key: tuple[str, ...] = declare((), "Require this key. May be repeated.")
    admin_key: tuple[str, ...] = declare(
        (), "Only this key may call /load, and it reaches every key's jobs. May be repeated."
    )
    trusted_proxy: tuple[str, ...] = declare(
        (), "Believe X-Forwarded-For from this address or network. May be repeated.", rare=True
    )
    cors_origin: tuple[str, ...] = declare(
        (), "Let only pages of this origin call the server. May be repeated.", rare=True
    )
    allow_url: tuple[str, ...] = declare(
        (), "Fetch audio from this host or network, and call it back; public for any address on "
        "the internet. May be repeated.",
    )  # fmt: skip
    ssl_certfile: str | None = declare(None, "Serve HTTPS with this PEM certificate.", rare=True)
    ssl_keyfile: str | None = declare(None, "The certificate's private key.", rare=True)
    max_queue: int = declare(256, "Refuse requests while this many are waiting.", low=1)
    max_upload: int = declare(
        2 * GIB, "Largest upload, in bytes or as in 500MiB.", low=1, is_size=True
    )
    max_uploads: int = declare(
        256, "Most uploads that one client may have under way.", low=1, rare=True
    )
    max_spool: int | None = declare(
        None, "Most disk that requests' uploads may hold; one client may hold half. "
        "By default, 8 times --max-upload.",
        low=1, is_size=True, rare=True,
    )  # fmt: skip
    max_json: int = declare(128 * MIB, "Largest JSON body.", low=1, is_size=True, rare=True)
    max_field: int = declare(64 * 1024, "Largest text field.", low=1, is_size=True, rare=True)
    max_connections: int = declare(64, "Most live connections at once.", low=1, rare=True)
    max_message: int = declare(
        21 * MIB, "Largest message on a live connection.", low=1, is_size=True, rare=True
    )
    wyoming_port: int | None = declare(
        None, "Also serve Home Assistant on this port.", low=0, high=65_535
    )
    wyoming_allow: tuple[str, ...] = declare(
        (), "Let this address or network use Wyoming, which has no keys. May be repeated.",
        rare=True,
    )  # fmt: skip
    wyoming_host: str | None = declare(None, "Wyoming's address, if not --host.", rare=True)
    upload_timeout: float = declare(
        60.0, "Give up on an upload that sends nothing for this many seconds.", low=0.01, rare=True
    )
    min_upload_rate: int = declare(
        500, "Give up on an upload that stays below this many bytes a second; 0 for never.",
        low=0, is_size=True, rare=True,
    )  # fmt: skip
    header_timeout: float = declare(
        10.0, "Seconds that a connection gets to send a request's headers.", low=0.01, rare=True
    )
    idle_timeout: float = declare(
        300.0, "Close a live connection that sends nothing for this many seconds; 0 for never.",
        low=0, rare=True,
    )  # fmt: skip
    request_timeout: float = declare(
        0.0, "Give up on a request after this many seconds; 0 for never.", low=0, rare=True
    )
    shutdown_grace: float = declare(
        10.0, "Seconds that running requests get to finish on shutdown.", low=0, rare=True
    )
    tmp_dir: str | None = declare(None, "Folder in which uploads are spooled.", rare=True)
    request_path: str = declare("", "Prefix of every route.", rare=True)
    inference_path: str = declare("/inference", "Path of whisper-server's route.", rare=True)
    public: str | None = declare(None, "Serve this folder at /, in place of the page.", rare=True)

    def __post_init__(self) -> None:
        super().__post_init__()
        for flag, keys in (("--api-key", self.api_key), ("--admin-key", self.admin_key)):
            if any(not key.strip() for key in keys):
                raise OptionError(f"{flag} must not be empty", flag[2:].replace("-", "_"))
        _check_networks("--trusted-proxy", self.trusted_proxy)
        _check_networks("--wyoming-allow", self.wyoming_allow)
        rules = tuple(rule.strip().lower().removesuffix(".") for rule in self.allow_url)
        networks = tuple(rule for rule in rules if not HOST_NAME.fullmatch(rule))
        _check_networks("--allow-url", networks, "public, a host's name with no scheme or port, ")
        self._settle("allow_url", rules)
        if self.ssl_keyfile and not self.ssl_certfile:
            raise OptionError("--ssl-keyfile needs --ssl-certfile", "ssl_keyfile")
        self._settle("request_path", f"/{self.request_path.strip('/')}".rstrip("/"))
        self._settle("inference_path", f"/{self.inference_path.lstrip('/')}")

    def seconds_earned_by(self, size_bytes: int) -> float:
        """How long an upload may take over this many bytes."""
        return size_bytes / self.min_upload_rate if self.min_upload_rate else math.inf

    def check_upload_size(self, size_bytes: int) -> None:
        if size_bytes > self.max_upload:
            raise TooLargeError(
                f"the upload is larger than {self.max_upload} bytes (--max-upload)", "file"
            )


def _check_networks(flag: str, networks: tuple[str, ...], others: str = "") -> None:
    for network in networks:
        try:
            ipaddress.ip_network(network)
        except ValueError:
            raise OptionError(
                f"{flag} must be {others}an address, or a network such as 10.0.0.0/8, "
                f"not {quoted(network)}"
            ) from None


@dataclass(frozen=True, kw_only=True)
class MemorySettings(Declared):
    """When models leave memory."""

    idle_unload: float = declare(
        0.0, "Unload a model that nothing has used for this many seconds; 0 for never.", low=0
    )
    max_loaded: int | None = declare(
        None, "Most models in memory. The one that has been idle longest makes room.", low=1
    )


@dataclass(frozen=True, kw_only=True)
class JobSettings(Declared):
    """Where jobs are kept, and for how long."""

    data_dir: str | None = declare(None, "Folder for jobs. By default, the user's data folder.")
    job_retention: float = declare(7.0, "Days for which an ended job is kept.", low=0, rare=True)
    job_tries: int = declare(
        10, "Engine errors in a row after which a job fails.", low=1, rare=True
    )
    job_quota: int = declare(
        20 * GIB, "Most audio that jobs may hold.", low=0, is_size=True, rare=True
    )
    webhook_secret: tuple[str, ...] = declare(
        (), "Sign jobs' callbacks with this secret. May be repeated.", rare=True
    )

    def __post_init__(self) -> None:
        super().__post_init__()
        if not all(self.webhook_keys):
            raise OptionError("--webhook-secret must not be empty")

    @property
    def webhook_keys(self) -> tuple[bytes, ...]:
        """The standard writes a key as whsec_ and base64. Any other text is the key itself."""
        try:
            return tuple(
                base64.b64decode(secret[6:]) if secret.startswith("whsec_") else secret.encode()
                for secret in self.webhook_secret
            )
        except ValueError:
            raise OptionError("--webhook-secret must be base64 after whsec_") from None


@dataclass(frozen=True, kw_only=True)
class ClusterSettings(Declared):
    """How to use a Ray cluster."""

    ray: str | None = declare(None, "Run the model on the Ray cluster at this address, or at auto.")
    ray_min_replicas: int = declare(1, "Fewest replicas.", low=1, rare=True)
    ray_max_replicas: int = declare(8, "Most replicas.", low=1, rare=True)
    ray_cpus: int = declare(1, "Cores for each replica.", low=1, rare=True)
    ray_gpus: float = declare(0.0, "GPUs for each replica.", low=0, rare=True)
    ray_batch: int = declare(6, "Windows that each replica should hold.", low=1, rare=True)
    ray_upscale_delay: float = declare(
        10.0, "Seconds of backlog before a replica is added.", low=0, rare=True
    )
    ray_start_timeout: float = declare(
        900.0, "Seconds to wait for a model's first replicas.", low=1, rare=True
    )


@dataclass(frozen=True, kw_only=True)
class LogSettings(Declared):
    """What goes to standard error."""

    log_level: Literal["debug", "info", "warn", "warning", "error"] = declare(
        "info", "Least severe messages to show."
    )
    log_format: Literal["text", "json"] = declare("text", "Shape of log lines.", rare=True)
