import csv
from collections import Counter

from mmmcia.datasets.generated import generate_crops
from mmmcia.utils.images import image_size


def read_rows(root):
    with (root / "crops.csv").open(newline="") as file:
        return list(csv.DictReader(file))


def test_every_identity_is_in_one_split_and_seen_once_by_each_camera(tmp_path):
    generate_crops(tmp_path, train=4, test=2)
    rows = read_rows(tmp_path)
    assert list(rows[0]) == ["image", "identity", "camera", "split"]
    assert Counter(row["split"] for row in rows) == {"train": 24, "val": 12, "test": 12}
    assert (
        len({row["identity"] for row in rows}) == len({(row["identity"], row["split"]) for row in rows}) == 8
    )
    assert len({(row["identity"], row["camera"]) for row in rows}) == 48
    assert len({(tmp_path / row["image"]).read_bytes() for row in rows}) == 48
    assert min(min(image_size(tmp_path / row["image"])) for row in rows) > 20


def test_more_training_identities_change_no_other_crop_and_another_seed_does(tmp_path):
    def held_out(name, train, seed):
        generate_crops(tmp_path / name, train=train, test=1, seed=seed)
        rows = read_rows(tmp_path / name)
        return [(tmp_path / name / row["image"]).read_bytes() for row in rows if row["split"] != "train"]

    first = held_out("first", 0, 0)
    assert first == held_out("more", 1, 0)
    assert not set(first) & set(held_out("other", 0, 1))
