"""Times Sprig and another engine's llama-bench in turn, and prints the median ratios with their spread.

    python3 tools/bench/against_peer.py LLAMA_BENCH MODEL [PEER_MODEL] [options] [-- the peer's own flags]

PEER_MODEL is the same model in a type that the peer reads; it defaults to MODEL. Both engines read a prompt, and
then decode after it.
"""

import argparse
import json
import re
import statistics
import subprocess
import sys
from pathlib import Path
from typing import Any

Rates = tuple[float, float]
SPRIG = Path(__file__).parents[2] / "build" / "bin" / "sprig"


def run(command: list[Any]) -> tuple[Any, str]:
    """The JSON on standard output, and standard error."""
    done = subprocess.run([str(word) for word in command], capture_output=True, text=True, check=False)
    start = re.search(r"^[\[{]", done.stdout, re.MULTILINE)
    if done.returncode or not start:
        sys.exit(f"{command[0]} failed: {done.stderr.strip()[-500:]}")
    return json.JSONDecoder().raw_decode(done.stdout[start.start() :])[0], done.stderr


def time_sprig(o: argparse.Namespace) -> tuple[Rates, float]:
    """The rates, and the share of the streaming read rate that decoding reaches."""
    sizes = ["--prompt-tokens", o.prompt_tokens, "--new-tokens", o.new_tokens, "--threads", o.threads]
    plain = ["--backend", o.backend, "--drafter", "none", "--repeat", o.repeat, "--json"]
    report, _ = run([o.sprig, "bench", o.model, *sizes, *plain, *(f"--set={setting}" for setting in o.set)])
    share = report["decode_tps"] * report["bytes_per_token"] / (report["stream_gbps"] * 1e9)
    return (report["prefill_tps"], report["decode_tps"]), share


def median_rate(result: dict[str, Any]) -> float:
    return float(statistics.median(result.get("samples_ts") or [result["avg_ts"]]))


def time_peer(o: argparse.Namespace, model: str, flags: list[str], repeat: int = 1) -> Rates:
    command = [o.llama_bench, "-m", model, "-t", o.threads, "-r", repeat, "-o", "json", *flags]
    if "-gp " not in subprocess.run([o.llama_bench, "--help"], capture_output=True, text=True, check=False).stdout:
        (prefill,), _ = run([*command, "-p", o.prompt_tokens, "-n", 0])
        (decode,), _ = run([*command, "-p", 0, "-n", o.new_tokens, "-d", o.prompt_tokens])
        return median_rate(prefill), median_rate(decode)
    if repeat > 1:
        (prefill, decode), _ = run(
            [*command, "-p", o.prompt_tokens, "-n", 0, "-gp", f"{o.prompt_tokens},{o.new_tokens}"]
        )
        return median_rate(prefill), median_rate(decode)
    # ik_llama.cpp logs how fast it read the prompt that it decodes after, which saves reading a long one twice.
    (decode,), log = run([*command, "-p", 0, "-n", 0, "-gp", f"{o.prompt_tokens},{o.new_tokens}", "-v"])
    logged = re.search(rf"prompt eval time = *([\d.]+) ms / *{o.prompt_tokens} tokens", log)
    if not logged:
        sys.exit(f"{o.llama_bench} did not log the time of its prompt: {log.strip()[-500:]}")
    return 1000 * o.prompt_tokens / float(logged[1]), decode["avg_ts"]


def spread(values: list[float]) -> str:
    return f"{statistics.median(values):.2f} ({min(values):.2f} to {max(values):.2f})"


def parse(words: list[str]) -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("llama_bench")
    parser.add_argument("model")
    parser.add_argument("peer_model", nargs="?")
    parser.add_argument("--sprig", default=SPRIG)
    parser.add_argument("--backend", default="cpu", help="Sprig's; the peer takes its own flags")
    parser.add_argument("--set", action="append", default=[], metavar="KEY=VALUE", help="a setting for Sprig")
    parser.add_argument(
        "--repeat", type=int, default=1, help="runs in a round, whose median counts; a GPU's first is slow"
    )
    for name, default in (("threads", 2), ("prompt-tokens", 512), ("new-tokens", 64), ("rounds", 5)):
        parser.add_argument(f"--{name}", type=int, default=default, help=f"default {default}")
    return parser.parse_args(words)


def split_flags() -> tuple[list[str], list[str]]:
    """The script's own arguments, and the peer's."""
    words = sys.argv[1:]
    split = words.index("--") if "--" in words else len(words)
    return words[:split], words[split + 1 :]


def main() -> None:
    words, flags = split_flags()
    options = parse(words)
    peer_model = options.peer_model or options.model
    ours: list[Rates] = []
    theirs: list[Rates] = []
    shares = []
    for turn in range(options.rounds):
        # Swapping who goes first keeps a drifting machine from favouring either.
        if turn % 2:
            theirs.append(time_peer(options, peer_model, flags, options.repeat))
        rates, share = time_sprig(options)
        ours.append(rates)
        shares.append(share)
        if not turn % 2:
            theirs.append(time_peer(options, peer_model, flags, options.repeat))
    for i, phase in enumerate(("prefill", "decode")):
        ratios = [a[i] / b[i] for a, b in zip(ours, theirs, strict=True)]
        medians = [statistics.median(rates[i] for rates in side) for side in (ours, theirs)]
        print(f"{phase:8} {medians[0]:7.1f} against {medians[1]:7.1f} tokens/s; ratio {spread(ratios)}")
    print(f"decoding reaches {spread(shares)} of the streaming read rate")


if __name__ == "__main__":
    main()
