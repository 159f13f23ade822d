# What `associate` embeds with once the boxes have shown fixed cameras, and appearance only settles doubts.
# The general encoder, on patches that take 40% of the time. At 112 pixels, it tells people apart less well.
_base_ = "general_encoder.py"

patch = dict(size=144)
model = dict(backbone=dict(img_size=144))
