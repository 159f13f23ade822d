"""Which untrained encoder should serve when no model is given? Scored on validation data.

python -m benchmarks.general_encoder SCENES.json PEOPLE CROPS.csv
"""

import argparse

from mmmcia.apis.model import Model, untrained
from mmmcia.association.protocol import score_association
from mmmcia.association.solved import solve_and_score
from mmmcia.cli.output import print_figures
from mmmcia.config.filling import fill_from_top_level
from mmmcia.config.loading import load_config
from mmmcia.datasets.readers.sources import read_scenes
from mmmcia.datasets.readers.splits import crops_of_split
from mmmcia.datasets.readers.table import read_table
from mmmcia.retrieval.scores import Embedded, score_leave_one_out

_DINO = {
    "model.pretrained": "timm/vit_small_patch14_dinov2.lvd142m",
    "model.backbone.patch_size": 14,
    "model.backbone.layer_scale_init_value": 1.0,
}
_SCENES = 6


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    for name in ("scenes", "people", "crops"):
        parser.add_argument(name)
    args = parser.parse_args()
    sets = {name: read_scenes(getattr(args, name))[:_SCENES] for name in ("scenes", "people")}
    crops, rows = crops_of_split(read_table(args.crops), "val"), {}
    for name, options, sizes in ("DINOv2-small", _DINO, (112, 224)), ("DeiT-small", {}, (112, 144, 224)):
        for size in sizes:
            config = load_config("_base_/general_encoder", {**options, "patch.size": size})
            fill_from_top_level(config)
            model = Model(untrained(config), name, None, "auto", "torch")
            row = rows[f"{name}, {size}"] = {}
            for kind, scenes in sets.items():
                embeddings = list(model.embed_each(scene.views for scene in scenes))
                row[f"{kind} AP"] = score_association(scenes, embeddings)["AP"]
                row[f"{kind} solver F1"] = solve_and_score(scenes, embeddings, None, True)[1]["F1"]
            items = Embedded(model.embed(crops.images), crops.identities, crops.cameras)
            row["crops mAP"] = score_leave_one_out(items)["mAP"]
    print_figures("Untrained encoders", rows)


if __name__ == "__main__":
    main()
