import os
import shutil
import subprocess
import sys
import zipfile
from pathlib import Path

from tests.support.outcomes import failures

ROOT = Path(__file__).parents[2]
BUILD = "import sys, setuptools.build_meta as backend; backend.build_wheel(sys.argv[1])"
RUN = "import evolution_workers.cli.main as cli; print(cli.__file__); cli.main()"


def test_the_wheel_holds_every_file_and_learns_outside_the_checkout(tmp_path, workspace, model):
    source, installed = tmp_path / "source", tmp_path / "installed"
    for folder in ("evolution_workers", "tasks"):
        shutil.copytree(
            ROOT / folder, source / folder, ignore=shutil.ignore_patterns("__pycache__")
        )
    wanted = {
        str(path.relative_to(source)).replace("tasks/", "evolution_workers/tasks/")
        for path in source.rglob("*")
        if path.is_file()
    }
    for name in ("pyproject.toml", "README.md"):
        shutil.copy(ROOT / name, source)
    subprocess.run(
        [sys.executable, "-c", BUILD, tmp_path], cwd=source, check=True, capture_output=True
    )
    with zipfile.ZipFile(next(tmp_path.glob("*.whl"))) as wheel:
        assert wanted - set(wheel.namelist()) == set()
        wheel.extractall(installed)

    words = workspace.use_model(model).command("run", workspace.write_outcomes(failures(3)))[1:]
    environment = workspace.environment | {"PYTHONPATH": os.fspath(installed)}
    shown = subprocess.check_output(
        [sys.executable, "-c", RUN, *words], cwd=tmp_path, env=environment, text=True
    )
    assert shown.startswith(str(installed)) and len(workspace.model_lessons()) == 1
