"""The cosine similarity under which a search answers "no match"."""

import numpy as np

from mmmcia.retrieval.distances import distance_rows
from mmmcia.retrieval.embedded import Embedded, Vectors
from mmmcia.retrieval.targets import Targets

MAX_QUERIES = 2_000
_OUTLIERS = 0.1  # the share of targets, and of errors, that may lie inside the gap


def fit_cut(items: Embedded, trained_on: bool = False) -> float | None:
    """The similarity at which a present identity is missed as often as an absent one is matched.

    Each of at most ``MAX_QUERIES`` validation items searches all the others, with junk removed. Its best
    target is what a search finds when the identity is present, and its best error when it is absent.

    Args:
        trained_on: the model has learnt these items. That opens a gap between targets and errors, in which
            a few wrong labels would decide the rates. New identities fall within it, so its middle is taken.

    Returns:
        None if no item has both a target and an error: one identity, one camera, or no items.
    """
    targets = Targets(items.identities, items.cameras, items.identities, items.cameras, same_items=True)
    # An item without an identity may show the query's object, so it is no evidence of a false match.
    unlabelled = np.flatnonzero(np.asarray(items.identities).astype(str) == "")
    if not len(targets.scored) or len(targets.same_identity(targets.scored[0])) + len(unlabelled) == len(
        items
    ):
        return None
    vectors = Vectors.checked(items.embeddings, "validation embeddings")
    queries = np.random.default_rng(0).permutation(targets.scored)[:MAX_QUERIES]
    best_targets, best_errors = [], []
    for index, row in distance_rows(vectors, vectors, "cosine", which=queries):
        best_targets.append(row[targets.of(index)].min())
        row[targets.same_identity(index)] = row[unlabelled] = np.inf
        best_errors.append(row.min())
    if trained_on:
        distance = (np.quantile(best_targets, 1 - _OUTLIERS) + np.quantile(best_errors, _OUTLIERS)) / 2
    else:  # of as many targets as errors, the targets beyond the median equal the errors within it
        distance = np.median(best_targets + best_errors)
    return float(np.clip(1 - distance, -1, 1))
