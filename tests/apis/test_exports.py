import re
import subprocess
import sys

from support import ROOT

import mmmcia.apis


def test_the_package_alone_loads_no_pytorch():
    code = "import sys, mmmcia.apis; assert 'torch' not in sys.modules"
    subprocess.run([sys.executable, "-c", code], check=True)


def test_every_name_is_the_function_or_class_even_after_its_module_was_imported():
    for name in mmmcia.apis.__all__:
        getattr(mmmcia.apis, name)  # imports the module, which Python then binds on the package
        assert callable(getattr(mmmcia.apis, name)), name
    assert set(mmmcia.apis.__all__) <= set(dir(mmmcia.apis))


def test_no_module_imports_mmpretrains_models_before_they_are_made_importable():
    """Beside transformers 5 they import only after `import_mmpretrain`, which `mmmcia.models` calls first."""
    package = ROOT / "mmmcia"
    early = re.compile(r"^(from|import) mmpretrain\.models", re.M)
    found = {
        path.relative_to(package).parts[0]
        for path in package.rglob("*.py")
        if early.search(path.read_text("utf-8"))
    }
    assert found == {"models"}
