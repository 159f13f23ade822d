"""One model in the several processes of ``torchrun``."""

import copy
from collections.abc import Callable
from functools import partial
from typing import TYPE_CHECKING

from mmmcia.utils.errors import InputError
from mmmcia.utils.processes import Replica, everywhere, shared_stream, sharing

if TYPE_CHECKING:
    from mmmcia.apis.model import Model


def shared_model(load: "Callable[[], Model]") -> "Model":
    """Within `run_shared`, a model that every process loads and whose work they share. Else just ``load()``.

    Each group of views goes whole to one process, so it is batched and rounded as in a single one.
    """
    if not sharing():
        return load()
    replica = Replica(load)
    fingerprints = everywhere(partial(_fingerprint, replica))
    for rank, fingerprint in enumerate(fingerprints):
        if fingerprint != fingerprints[0]:
            raise InputError(f"ranks 0 and {rank} have different models: copy one file to every machine")
    model = copy.copy(replica.own)
    # `Model.embed` goes through this method too.
    model.embed_each = partial(shared_stream, replica.method("embed_each"))  # type: ignore[method-assign]
    return model


def _fingerprint(replica: "Replica[Model]") -> str:
    return replica.own.fingerprint
