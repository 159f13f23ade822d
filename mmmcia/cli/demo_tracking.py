"""``mmmcia demo tracking``."""

from argparse import Namespace

from mmmcia import apis
from mmmcia.cli.demo import new_folder
from mmmcia.cli.output import print_figures
from mmmcia.cli.track import summarise
from mmmcia.datasets.generated.videos import generate_recording
from mmmcia.datasets.generated.walkers import Yard
from mmmcia.datasets.readers.footage import USUAL_FRAME_RATE, open_footage
from mmmcia.utils.images import write_image
from mmmcia.visualization.track_video import Movie

_SECONDS, _LATE = 40, {"cam3": 1.5}


def demo(args: Namespace) -> None:
    folder = new_folder(args.out, args.task)
    yard, data = Yard(walkers=8, cameras=4, turnover=60), folder / "data"
    print(
        f"Generating {yard.cameras} videos in {data}, with a simulated detector's boxes; cam3 starts "
        f"{_LATE['cam3']} s late",
        flush=True,
    )
    generate_recording(data, yard, _SECONDS, _LATE)

    print("Tracking, with no calibration", flush=True)
    videos = [data / f"{camera}.mp4" for camera in yard.rig()]
    out, video, report, picture = (
        folder / name for name in ("tracks.csv", "tracks.mp4", "report.html", "tracks.jpg")
    )
    tracks = apis.track(
        videos,
        out,
        boxes=data / "detections.csv",
        video=video,
        report=report,
        provenance={"sources": "generated videos"},
    )
    write_image(picture, Movie(tracks, open_footage(videos, USUAL_FRAME_RATE)).picture(_SECONDS / 2))
    summarise(tracks, out)
    print_figures(
        "Generated data, not a public benchmark", {"%": apis.score_tracking(data / "labels.csv", out)}
    )
    print(f"\nDone.\n  picture: {picture}\n  video:   {video}\n  report:  {report}")
