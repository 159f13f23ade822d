# Table 4, S-Baseline + triplet and centre loss.
_base_ = "strong_baseline_triplet.py"

model = dict(
    head=dict(
        loss_metric=[
            dict(type="mmmcia.TripletLoss", margin=0.3),
            dict(type="mmmcia.CenterLoss", in_channels=2048, num_classes=None, loss_weight=5e-4),
        ]
    )
)
# Under that weight the centres' gradient is tiny: decay would swamp it, and they need a higher rate.
optim_wrapper = dict(paramwise_cfg=dict(custom_keys=dict(centres=dict(lr_mult=10, decay_mult=0))))
