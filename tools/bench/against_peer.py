"""Times Sprig and another engine's llama-bench in turn, and prints the median ratios with their spread.

    python3 tools/bench/against_peer.py LLAMA_BENCH MODEL [PEER_MODEL] [options] [-- the peer's own flags]

PEER_MODEL is the same model in a type that the peer reads; it defaults to MODEL.
"""

import argparse
import json
import statistics
import subprocess
import sys
from pathlib import Path
from typing import Any

Rates = tuple[float, float]


def json_from(command: list[Any]) -> Any:
    done = subprocess.run([str(word) for word in command], capture_output=True, text=True, check=False)
    starts = [at for at in (done.stdout.find("["), done.stdout.find("{")) if at >= 0]
    if done.returncode or not starts:
        sys.exit(f"{command[0]} failed: {done.stderr.strip()[-500:]}")
    return json.JSONDecoder().raw_decode(done.stdout[min(starts) :])[0]


def time_sprig(o: argparse.Namespace) -> tuple[Rates, float]:
    """The rates, and the share of the streaming read rate that decoding reaches."""
    sizes = ["--prompt-tokens", o.prompt_tokens, "--new-tokens", o.new_tokens, "--threads", o.threads]
    plain = ["--backend", "cpu", "--drafter", "none", "--repeat", 1, "--json"]
    report = json_from([o.sprig, "bench", o.model, *sizes, *plain, *(f"--set={setting}" for setting in o.set)])
    share = report["decode_tps"] * report["bytes_per_token"] / (report["stream_gbps"] * 1e9)
    return (report["prefill_tps"], report["decode_tps"]), share


def time_peer(o: argparse.Namespace, flags: list[str]) -> Rates:
    sizes = ["-p", o.prompt_tokens, "-n", o.new_tokens, "-t", o.threads]
    rows = json_from([o.llama_bench, "-m", o.peer_model or o.model, *sizes, "-r", 1, "-o", "json", *flags])
    return next(r["avg_ts"] for r in rows if r["n_prompt"]), next(r["avg_ts"] for r in rows if r["n_gen"])


def spread(values: list[float]) -> str:
    return f"{statistics.median(values):.2f} ({min(values):.2f} to {max(values):.2f})"


def parse(words: list[str]) -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("llama_bench")
    parser.add_argument("model")
    parser.add_argument("peer_model", nargs="?")
    parser.add_argument("--sprig", default=Path(__file__).parents[2] / "build" / "bin" / "sprig")
    parser.add_argument("--set", action="append", default=[], metavar="KEY=VALUE", help="a setting for Sprig")
    for name, default in (("threads", 2), ("prompt-tokens", 512), ("new-tokens", 64), ("rounds", 5)):
        parser.add_argument(f"--{name}", type=int, default=default, help=f"default {default}")
    return parser.parse_args(words)


def main() -> None:
    words = sys.argv[1:]
    split = words.index("--") if "--" in words else len(words)
    options, flags = parse(words[:split]), words[split + 1 :]
    ours: list[Rates] = []
    theirs: list[Rates] = []
    shares = []
    for turn in range(options.rounds):
        # Swapping who goes first keeps a drifting machine from favouring either.
        if turn % 2:
            theirs.append(time_peer(options, flags))
        rates, share = time_sprig(options)
        ours.append(rates)
        shares.append(share)
        if not turn % 2:
            theirs.append(time_peer(options, flags))
    for i, phase in enumerate(("prefill", "decode")):
        ratios = [a[i] / b[i] for a, b in zip(ours, theirs, strict=True)]
        medians = [statistics.median(rates[i] for rates in side) for side in (ours, theirs)]
        print(f"{phase:8} {medians[0]:7.1f} against {medians[1]:7.1f} tokens/s; ratio {spread(ratios)}")
    print(f"decoding reaches {spread(shares)} of the streaming read rate")


if __name__ == "__main__":
    main()
