"""What a run of these tests leaves on the disk."""

import shutil
import sys

from support import ROOT, run

SAMPLES = """
import pytest

@pytest.fixture
def spoiler(tmp_path):
    yield
    raise RuntimeError

def test_passes(tmp_path, module_cluster):
    (tmp_path / "passed.kept").touch()
    (module_cluster.folder / "shared.kept").touch()

def test_fails(tmp_path):
    (tmp_path / "failed.kept").touch()
    assert False

def test_fails_in_its_teardown(tmp_path, spoiler):
    (tmp_path / "teardown.kept").touch()
"""


def test_only_failures_keep_their_folders(tmp_path):
    shutil.copy(ROOT / "test/conftest.py", tmp_path)
    (tmp_path / "test_samples.py").write_text(SAMPLES)

    def kept_by(*options):
        command = [sys.executable, "-m", "pytest", "--basetemp=base", *options]
        env = {"PYTHONPATH": str(ROOT / "test/integration")}
        assert " passed" in run(command, env=env, cwd=tmp_path, check=False).stdout
        return {path.stem for path in tmp_path.glob("base/*/*.kept")}

    assert kept_by() == {"failed", "teardown", "shared"}
    assert kept_by("-k", "test_passes") == set()
