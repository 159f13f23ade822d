# The runner fills each None below: from the top-level key of that name, or to suit the machine.
data_root = "data/MessyTable"
layout = "messytable"
calibration = None

_data = dict(type="mmmcia.SceneDataset", data_root=None, layout=None, calibration=None, patch=None)
_loader = dict(batch_size=1, num_workers=None, pin_memory=None)  # an item is a whole step or scene
_in_order = dict(type="DefaultSampler", shuffle=False)

train_dataloader = dict(**_loader, dataset=dict(**_data, split="train"))
val_dataloader = dict(**_loader, dataset=dict(**_data, split="val"), sampler=dict(_in_order))
test_dataloader = dict(**_loader, dataset=dict(**_data, split="test"), sampler=dict(_in_order))
del _data, _loader, _in_order

val_evaluator = dict(type="mmmcia.IPAAMetric", uncalibrated=True)
test_evaluator = dict(type="mmmcia.IPAAMetric", uncalibrated=True)
