"""What hooks and runners ask of a run: its model, and its last checkpoint."""

from pathlib import Path
from typing import Any

from mmengine.model import BaseTTAModel, is_model_wrapper

from mmmcia.utils.files import PathLike, read_text


def unwrapped(model: Any) -> Any:
    """The model inside the wrappers for several processes and for test-time augmentation."""
    while is_model_wrapper(model) or isinstance(model, BaseTTAModel):
        model = model.module
    return model


def last_checkpoint(work_dir: PathLike) -> str | None:
    """The newest whole checkpoint of a work folder, which may have moved since."""
    pointer = Path(work_dir, "last_checkpoint")
    if not pointer.is_file():
        return None
    named = Path(read_text(pointer).strip())
    return str(beside if (beside := pointer.with_name(named.name)).is_file() else named)
