"""Timing, reporting and checking that the benchmarks share."""

import sys
import time
from concurrent.futures import ThreadPoolExecutor

_missed_targets = []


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


def expect(is_met, target):
    """Notes a missed target. The benchmark goes on, so that it still prints its other figures."""
    if not is_met:
        _missed_targets.append(target)


def exit_if_missed():
    """Ends the benchmark with exit code 1 if any target given to `expect` was missed."""
    if _missed_targets:
        sys.exit("\n".join(f"MISSED: {target}" for target in _missed_targets))


def run_parts(parser, parts):
    """Runs the `parts` that the command line names, or all of them if it names none."""
    parser.add_argument("parts", nargs="*", help=f"any of: {', '.join(parts)}")
    arguments = parser.parse_args()
    if unknown := [name for name in arguments.parts if name not in parts]:
        parser.error(f"there is no part named {unknown[0]!r}; choose among {', '.join(parts)}")
    for name in arguments.parts or parts:
        parts[name](arguments)
    exit_if_missed()
