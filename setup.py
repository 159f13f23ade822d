"""pyproject.toml holds the metadata. This puts configs/ and tools/ in the wheel, where mim looks for them."""

import shutil
from pathlib import Path

from setuptools import setup
from setuptools.command.build_py import build_py


class BuildWithConfigs(build_py):
    def run(self) -> None:
        super().run()
        if not self.editable_mode:  # a checkout has links in their place
            target = Path(self.build_lib, "mmmcia", ".mim")
            shutil.rmtree(target, ignore_errors=True)
            for folder in ("configs", "tools"):
                shutil.copytree(folder, target / folder, ignore=shutil.ignore_patterns("__pycache__"))
            shutil.copy("model-index.yml", target)


setup(cmdclass={"build_py": BuildWithConfigs})
