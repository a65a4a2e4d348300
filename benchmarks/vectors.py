"""What BMPM saves on a text's embedding alone, beside the voter that streamcost has for vectors.

python -m benchmarks.vectors FOLDER [--only NAME ...]
"""

import argparse
import functools
import math
from collections.abc import Iterator
from pathlib import Path

import numpy as np
from scipy.special import expit
from threadpoolctl import threadpool_limits

from benchmarks.savings import print_table
from benchmarks.streams import Floats
from benchmarks.texts import EMBEDDINGS, EXCERPT, Record, Texts
from streamcost import Stream
from streamcost.events.embeddings import load_embedder
from streamcost.methods.bmpm import Frontier
from streamcost.methods.moments import Moments, shrunk
from streamcost.model.voters.bmpm import RIDGE

STREAMS = ("sci.med", "sms", "screening", "reuters-crude")
STEP = 50


def by_bmpm(vectors: Floats, labels: Floats, costs: Record) -> Iterator[tuple[Record, Record]]:
    """Each event's prediction by the hyperplane itself, and by a Gaussian along its normal.

    It is solved again after each step, with covariances that are shrunk as the voter shrinks them.
    """
    miss, false_alarm, width = costs["false_negative"], costs["false_positive"], vectors.shape[1]
    negative, positive = moments = Moments(width), Moments(width)
    for start in range(0, len(labels), STEP):
        rows, counts = vectors[start : start + STEP], np.array([each.weight for each in moments])
        beyond, chances = np.zeros((2, len(rows)))
        if counts.min() > 1:
            pooled, shares = (negative.scatter + positive.scatter) / counts.sum(), width / (width + counts)
            own = [
                each.covariance + s * (pooled - each.covariance)
                for each, s in zip(moments, shares, strict=True)
            ]
            cov_pos, cov_neg = shrunk(own[1], own[0], RIDGE + shares.max())
            frontier = Frontier(positive.mean, cov_pos, negative.mean, cov_neg)
            plane = frontier.cheapest(miss * counts[1], false_alarm * counts[0])
            slope = plane.a @ (positive.mean - negative.mean) / (plane.a @ (cov_pos + cov_neg) @ plane.a / 2)
            along = (rows - (positive.mean + negative.mean) / 2) @ plane.a
            beyond, chances = rows @ plane.a > plane.b, expit(slope * along + math.log(counts[1] / counts[0]))
        for flag, chance in zip(beyond, chances, strict=True):
            is_cheaper = chance * miss > (1 - chance) * false_alarm
            yield {"flag": flag, "probability": chance}, {"flag": is_cheaper, "probability": chance}
        for label, each in enumerate(moments):
            each.update(rows, (labels[start : start + STEP] == label).astype(float))


def by_the_voter(texts: Texts) -> list[Record]:
    model = {"embeddings": EMBEDDINGS, "voters": ["vectors"]}
    with Stream(texts.settings | {"model": model, "decision": {"reasons": 0}}) as stream:
        return stream.process([event | texts.label_of(event) for event in texts.events])


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--only", nargs="+", default=STREAMS, metavar="NAME")
    arguments = parser.parse_args()
    embedder, rows = load_embedder(EMBEDDINGS), []
    embedder.embed = functools.cache(embedder.embed)
    with threadpool_limits(1):
        for name in arguments.only:
            texts = Texts.read(arguments.folder, name).begun_at(0, EXCERPT)
            vectors = np.array([embedder.embed(event["text"]) for event in texts.events], float)
            labels = np.array(texts.labels[:EXCERPT])
            ways = [
                *zip(*by_bmpm(vectors, labels, texts.settings["costs"]), strict=True),
                by_the_voter(texts),
            ]
            rows.append([name, *(f"{texts.judged(list(way)).savings:.3f}" for way in ways)])
    print_table(["Stream", "BMPM's hyperplane", "BMPM, as a Gaussian", "The voter `vectors`"], rows)


if __name__ == "__main__":
    main()
