# Table 3, Base.+SIE: a camera embedding added to every token.
_base_ = "vit_baseline_t.py"

model = dict(neck=dict(type="mmmcia.SideInformationNeck", embed_dims=192, cameras=None))
