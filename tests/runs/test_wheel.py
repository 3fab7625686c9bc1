import shutil
import subprocess
import sys
import zipfile

from support.paths import ROOT

PARTS = ["config", "models", "trainers", "unity_envs"]


def test_the_wheel_holds_every_file_even_where_git_made_the_links_text(tmp_path):
    for name in ("setup.py", "pyproject.toml", "README.md", "LICENSE"):
        shutil.copy(ROOT / name, tmp_path)
    for name in ("brainforge", *PARTS):
        skipped = shutil.ignore_patterns("__pycache__", *PARTS)
        shutil.copytree(ROOT / name, tmp_path / name, ignore=skipped)
    expected = {
        f"brainforge/{path.relative_to(tmp_path).as_posix().removeprefix('brainforge/')}"
        for path in tmp_path.glob("*/**/*.*")
    }
    for part in PARTS:
        (tmp_path / "brainforge" / part).write_text(f"../{part}")

    build = "import setuptools.build_meta as backend; backend.build_wheel('dist')"
    subprocess.run([sys.executable, "-c", build], cwd=tmp_path, check=True, timeout=60)
    with zipfile.ZipFile(next(tmp_path.glob("dist/*.whl"))) as wheel:
        assert {name for name in wheel.namelist() if ".dist-info/" not in name} == expected
    assert "brainforge/config/presets/ball.yaml" in expected
