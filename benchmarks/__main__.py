"""Time each feature beside its baseline, on a quiet machine: python -m benchmarks [JOB ...]"""

import argparse
import json
from functools import partial
from pathlib import Path

from benchmarks import association, calls, commands, encoders, limit, retrieval, rigs, scaling, tracking


def main() -> None:
    parser = argparse.ArgumentParser("python -m benchmarks", description=__doc__)
    parser.add_argument("jobs", nargs="*", metavar="JOB", help="default: all")
    parser.add_argument("--work-dir", type=Path, default=Path("work_dirs/benchmarks"))
    parser.add_argument(
        "--fast-model", type=Path, help="a trained fast_messytable; default: train one briefly"
    )
    args = parser.parse_args()
    inputs = encoders.Inputs(args.work_dir, args.fast_model)
    jobs = {
        "limit": partial(limit.limit, inputs),
        "vit-embed": partial(encoders.vit_embeddings, inputs),
        "hrcn-embed": partial(encoders.hrcn_embeddings, inputs),
        "frames-to-ids": partial(encoders.frames_to_ids, inputs),
        "vit-train": partial(encoders.training_step, inputs, "vit_p3de_messytable"),
        "hrcn-train": partial(encoders.training_step, inputs, "hrcn_veri776"),
        "resnet-train": partial(encoders.training_step, inputs, "reid/strong_baseline_triplet"),
        "loader": partial(encoders.loader, inputs),
        **{f"retrieval-{size}": partial(retrieval.scores, size) for size in retrieval.SIZES},
        "retrieval-poor": partial(retrieval.scores, "wild-large", share=0.1, poor=True),
        "rerank": partial(retrieval.scores, "wild-small", rerank=True),
        "gallery": retrieval.gallery,
        "association-scores": partial(association.scores, inputs),
        "growth": partial(association.growth, inputs),
        "rigs": partial(rigs.rigs, tracking.DATA),
        "tracking": partial(tracking.accuracy, args.work_dir),
        "tracking-videos": partial(tracking.videos, args.work_dir),
        "tracking-video-speed": partial(tracking.video_speed, args.work_dir),
        "tracking-speed": partial(tracking.speed, args.work_dir),
        "tracking-growth": partial(tracking.growth, args.work_dir),
        "scaling": partial(scaling.embed, inputs),
        "start-up": partial(commands.start_up, inputs),
        **{f"commands-{size}": partial(commands.whole_commands, inputs, size) for size in commands.SIZES},
        "calls": partial(calls.calls, inputs),
    }
    if unknown := set(args.jobs) - set(jobs):
        parser.error(f"no job named {', '.join(unknown)}; choose from {', '.join(jobs)}")
    for name in args.jobs or jobs:
        figures = json.loads(json.dumps(jobs[name]()), parse_float=lambda text: float(f"{float(text):.4g}"))
        print(name, json.dumps(figures), flush=True)


if __name__ == "__main__":
    main()
