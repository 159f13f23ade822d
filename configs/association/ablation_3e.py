# Table 3, Base.+3E: three learned tokens that carry no position.
_base_ = "vit_baseline_t.py"

model = dict(neck=dict(type="mmmcia.SharedTokensNeck", embed_dims=192))
