# The runner fills each None below: from the top-level key of that name, or to suit the machine.
data_root = "data/VeRi"
layout = "veri776"
patch = dict(type="mmmcia.JointPatchGeneration", size=256, zoom_out=1, interpolation="bicubic")

_data = dict(type="mmmcia.CropDataset", data_root=None, layout=None, patch=None)
_loader = dict(num_workers=None, pin_memory=None)
_in_order = dict(type="DefaultSampler", shuffle=False)

train_dataloader = dict(
    **_loader,
    batch_size=1,  # one step of the sampler's
    dataset=dict(
        **_data,
        split="train",
        augment=[
            dict(type="mmmcia.BatchFlip", prob=0.5),
            dict(type="mmmcia.BatchShift", padding=10),
            dict(type="mmmcia.RandomErasing"),
        ],
    ),
    sampler=dict(type="mmmcia.IdentitySampler", identities=12, instances=4),  # over all GPUs
)
# The public data sets have no validation split. Their test split is scored during training, as is the
# custom, and the only thing fitted on it is the cut of `mmmcia search`, which no score uses.
val_dataloader = dict(
    **_loader, batch_size=64, dataset=dict(**_data, split=["query", "gallery"]), sampler=dict(_in_order)
)
test_dataloader = dict(
    **_loader, batch_size=64, dataset=dict(**_data, split=["query", "gallery"]), sampler=dict(_in_order)
)
del _data, _loader, _in_order

val_evaluator = dict(type="mmmcia.CGMMetric")
test_evaluator = dict(type="mmmcia.CGMMetric")
