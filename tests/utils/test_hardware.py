import pytest
import torch
from torch.torch_version import TorchVersion

from mmmcia.utils import hardware


@pytest.mark.parametrize(
    ("version", "flags", "expected"),
    [
        ("2.10.0", "avx2 avx512_bf16", True),
        ("2.10.0", "avx2 avx512f", False),
        ("2.4.1", "avx512_bf16", False),
    ],
)
def test_where_pytorch_cannot_say_bf16_is_read_from_the_processors_flags(
    version, flags, expected, monkeypatch, tmp_path
):
    (tmp_path / "cpuinfo").write_text(f"flags : {flags}\n")
    monkeypatch.setattr(hardware, "Path", lambda _: tmp_path / "cpuinfo")
    monkeypatch.delattr(torch.cpu, "get_capabilities", raising=False)
    monkeypatch.setattr(torch, "__version__", TorchVersion(version))
    assert hardware.cpu_has_bf16() == expected


def test_cuda_names_the_gpu_that_the_program_chose_so_that_other_threads_use_it_too(monkeypatch):
    for name, value in {
        "is_available": True,
        "is_initialized": True,
        "device_count": 2,
        "current_device": 1,
    }.items():
        monkeypatch.setattr(torch.cuda, name, lambda value=value: value)
    assert [str(hardware.resolve_device(name)) for name in (None, "cuda", "cuda:0")] == [
        "cuda:1",
        "cuda:1",
        "cuda:0",
    ]
