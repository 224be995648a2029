"""Times SmolLM2's replies to the test requests with and without its head, greedy and sampled.

    python3 tools/bench/drafting.py MODEL [--llama-bench LLAMA_BENCH] [options] [-- the peer's own flags]

The peer decodes as many made-up tokens as a reply may have, after a prompt of the requests' mean length.
"""

import argparse
import json
import statistics
from pathlib import Path

from against_peer import SPRIG, run, split_flags, spread, time_peer

REQUESTS = Path(__file__).parents[2] / "tests" / "data" / "smollm2" / "expected.json"
MODES = {"greedy": ["--temperature", 0], "sampled": []}


def time_replies(o: argparse.Namespace, prompts: list[str], mode: str, turn: int) -> dict[str, float]:
    """Tokens a second for each drafter. The two take turns on each prompt, and must give the same reply."""
    seconds, tokens = {"none": 0.0, "mtp": 0.0}, 0
    for place, prompt in enumerate(prompts):
        words = [o.sprig, "run", o.model, "-p", prompt, "-n", o.new_tokens, "--seed", turn, *MODES[mode]]
        words += ["--backend", "cpu", "--threads", o.threads, "--json"]
        order = sorted(seconds, reverse=(place + turn) % 2 == 1)
        replies = {drafter: run([*words, "--drafter", drafter])[0] for drafter in order}
        if replies["none"]["tokens"] != replies["mtp"]["tokens"]:
            raise SystemExit(f"the head changed the reply to: {prompt}")
        decoded = len(replies["none"]["tokens"]) - 1
        tokens += decoded
        for drafter, reply in replies.items():
            seconds[drafter] += decoded / reply["decode_tps"] if decoded else 0
    return {drafter: tokens / taken for drafter, taken in seconds.items()}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("model")
    parser.add_argument("--llama-bench")
    parser.add_argument("--sprig", default=SPRIG)
    for name, default in (("threads", 2), ("new-tokens", 160), ("rounds", 3)):
        parser.add_argument(f"--{name}", type=int, default=default, help=f"default {default}")
    words, flags = split_flags()
    o = parser.parse_args(words)
    cases = json.loads(REQUESTS.read_text(encoding="utf-8"))["cases"].values()
    prompts = [case["messages"][-1]["content"] for case in cases]
    o.prompt_tokens = round(statistics.mean(len(case["prompt_tokens"]) for case in cases))

    ratios: dict[str, list[float]] = {}
    for turn in range(o.rounds):
        for mode in MODES:
            with_peer = o.llama_bench and mode == "greedy"
            before = time_peer(o, o.model, flags)[1] if with_peer else 0
            rates = time_replies(o, prompts, mode, turn)
            ratios.setdefault(f"{mode}, against plain", []).append(rates["mtp"] / rates["none"])
            if with_peer:
                peer = (before + time_peer(o, o.model, flags)[1]) / 2
                ratios.setdefault(f"{mode}, against the peer", []).append(rates["mtp"] / peer)
    for name, values in ratios.items():
        print(f"{name:26} {spread(values)}")


if __name__ == "__main__":
    main()
