"""Reports a server's total tokens a second for one stream and for several. It asserts nothing.

Usage: python3 tests/server/bench_streams.py MODEL [--streams 4] [--tokens 64] [--repeat 3] [FLAGS OF sprig serve]
"""

import argparse
import statistics
import time
from concurrent.futures import ThreadPoolExecutor

from serving import Server


def total_rate(server, streams, tokens, first_seed):
    """By the client's clock, so the short prompts and all of HTTP count against it."""

    def generated(seed):
        body = {"prompt": f"{seed}.", "max_tokens": tokens, "ignore_eos": True, "seed": seed}
        return server.events("/v1/completions", body)[-2][1]["timings"]["predicted_n"]

    start = time.perf_counter()
    with ThreadPoolExecutor(streams) as pool:
        return sum(pool.map(generated, range(first_seed, first_seed + streams))) / (time.perf_counter() - start)


def main():
    parser = argparse.ArgumentParser(description=__doc__, allow_abbrev=False)
    parser.add_argument("model")
    for name, default in [("--streams", 4), ("--tokens", 64), ("--repeat", 3)]:
        parser.add_argument(name, type=int, default=default)
    options, flags = parser.parse_known_args()
    with Server(*flags, model=options.model, defaults=["--parallel", options.streams, "--context", 2048]) as server:
        print(server.log().splitlines()[-2])
        total_rate(server, 1, 4, 0)
        rounds = [
            [total_rate(server, streams, options.tokens, turn * options.streams) for streams in (1, options.streams)]
            for turn in range(options.repeat)
        ]
    one, several = map(statistics.median, zip(*rounds, strict=True))
    print(f"1 stream: {one:.1f} tokens/s; {options.streams} streams: {several:.1f} tokens/s, {several / one:.2f} times")


if __name__ == "__main__":
    main()
