"""Starting an encoder from a whole model that was trained on other identities or cameras."""

from collections.abc import Mapping
from typing import TYPE_CHECKING, Any

from mmengine.logging import print_log

from mmmcia.models.necks.tokens import tables_for
from mmmcia.models.weights import backbone_weights, load_backbone, load_whole, state_of, statistics_of, under
from mmmcia.utils.errors import InputError

if TYPE_CHECKING:
    from mmmcia.models.encoder import Encoder

# What has a row for each identity: in our heads, and in MMPretrain's.
_CLASSIFIERS = ("classifier.", "id_loss.", "fc.", "norm_product.", "layers.head.")


def start_from(
    encoder: "Encoder", checkpoint: Mapping[str, Any], source: object, same_identities: bool = True
) -> None:
    """Load all that the checkpoint has. A part of which it has nothing keeps its first weights.

    The classifier is kept only for the same identities, and a camera's tokens go by its name.
    """
    weights = state_of(checkpoint)
    if not (backbone := backbone_weights(weights)):
        raise InputError(f"{source} is not a whole model; name a backbone's weights as model.pretrained")
    load_backbone(encoder.backbone, backbone, source)
    encoder.expect(statistics_of(checkpoint))

    neck = under("neck", weights) or under("image_encoder.1", weights)
    if neck and encoder.neck is None:
        raise InputError(f"{source} has a neck, and the model none; for its backbone, use model.pretrained")
    if neck and encoder.neck is not None:
        known = checkpoint.get("model", {}).get("neck", {}).get("cameras")
        load_whole(encoder.neck, tables_for(encoder.cameras, known, neck) if known else neck, source)

    head, own = under("head", weights), encoder.head.state_dict()
    theirs, ours = ({k: v for k, v in w.items() if _is_classifier(k)} for w in (head, own))
    kept = same_identities and {k: v.shape for k, v in theirs.items()} == {
        k: v.shape for k, v in ours.items()
    }
    # The BN neck serves the classifier alone, so a model that only embeds may leave it out.
    rest = {k: v for k, v in head.items() if k not in theirs and (k in own or not k.startswith("bn_neck."))}
    load_whole(encoder.head, (rest or own) | (theirs if kept else ours), source)
    fresh = {"neck": not neck and encoder.neck is not None, "head": not rest, "classifier": ours and not kept}
    new = ", ".join(name for name, is_fresh in fresh.items() if is_fresh)
    print_log(f"The model starts from {source}" + (f", except its {new}" if new else ""), "current")


def _is_classifier(name: str) -> bool:
    return name.startswith(_CLASSIFIERS) or name.endswith(".centres")
