"""Bits a symbol of MarkovClassifier on files of symbols, beside Markov chains of fixed order.

    .venv/bin/python scripts/benchmark_labels.py FILE...

Each symbol is predicted before it is learned. The first sighting of each is left out.
"""

import math
from collections import Counter
from collections.abc import Hashable, Sequence
from pathlib import Path

import click
import numpy as np
from measuring import print_table

from stream_mc import MarkovClassifier

ORDERS = range(7)
PRIORS = (0.01, 0.1, 0.5)


def fixed_order_bits(symbols: Sequence[Hashable], order: int, prior: float) -> float:
    """Counts plus a prior, over the symbols seen so far."""
    contexts: Counter[Hashable] = Counter()
    cells: Counter[Hashable] = Counter()
    seen: set[Hashable] = set()
    bits = []
    for t, symbol in enumerate(symbols):
        context = tuple(symbols[max(t - order, 0) : t])
        if symbol in seen:
            chance = (cells[context, symbol] + prior) / (contexts[context] + prior * len(seen))
            bits.append(-math.log2(chance))
        seen.add(symbol)
        contexts[context] += 1
        cells[context, symbol] += 1
    return float(np.mean(bits))


@click.command(help=__doc__)
@click.argument("files", nargs=-1, required=True, type=click.Path(exists=True, dir_okay=False))
@click.option("--words", is_flag=True, help="A symbol is a word between blanks, not a byte.")
@click.option("--max-size", type=float, help="The classifier's memory limit in MiB.")
def main(files: tuple[str, ...], words: bool, max_size: float | None) -> None:
    blank = MarkovClassifier() if max_size is None else MarkovClassifier(max_size=max_size)
    rows = [["File", "Symbols", "Alphabet", "Bits", "Best fixed order", "Accuracy", "Repeating"]]
    for path in map(Path, files):
        y = np.array(path.read_bytes().split() if words else list(path.read_bytes()), object)
        if len(set(y)) == len(y):
            raise click.ClickException(f"no symbol comes twice in {path}")
        run = blank.clone().replay(y)
        bits, order = min((fixed_order_bits(y.tolist(), k, p), k) for k in ORDERS for p in PRIORS)
        row = [
            path.name,
            f"{len(y):,}",
            f"{len(set(y)):,}",
            f"{np.nanmean(run.surprise):.3f}",
            f"{bits:.3f} (order {order})",
            f"{np.mean(run.point[1:] == y[1:]):.1%}",
            f"{np.mean(y[:-1] == y[1:]):.1%}",
        ]
        rows.append(row)
    print_table(*rows)


if __name__ == "__main__":
    main()
