default_scope = "mmmcia"
runner_type = "mmmcia.Runner"

default_hooks = dict(
    logger=dict(type="LoggerHook", interval=20),
    checkpoint=dict(type="mmmcia.CheckpointHook", interval=1, max_keep_ckpts=3),
)
env_cfg = dict(dist_cfg=dict(backend="nccl", timeout=7200))  # the others wait while one process scores
visualizer = dict(type="Visualizer", vis_backends=[dict(type="LocalVisBackend")])
randomness = dict(seed=0)
log_level = "INFO"
load_from = None
resume = False

val_cfg = dict()
test_cfg = dict()
