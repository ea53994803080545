"""Timing and reporting that the benchmarks share."""

import time
from concurrent.futures import ThreadPoolExecutor


def timed(call, *arguments):
    began = time.perf_counter()
    result = call(*arguments)
    return result, time.perf_counter() - began


def timed_clients(transcribe, items, clients):
    """Each client sends its next item as soon as it has an answer."""
    with ThreadPoolExecutor(clients) as threads:
        answers, wall_s = timed(lambda: list(threads.map(lambda x: timed(transcribe, x), items)))
    texts, latencies_s = zip(*answers, strict=True)
    return {"texts": list(texts), "latencies_s": list(latencies_s), "wall_s": wall_s}


def report(label, value):
    print(f"{label:<72} {value}", flush=True)


def run_parts(parser, parts):
    """Runs the `parts` that the command line names, or all of them if it names none."""
    parser.add_argument("parts", nargs="*", help=f"any of: {', '.join(parts)}")
    arguments = parser.parse_args()
    for name in arguments.parts or parts:
        parts[name](arguments)
