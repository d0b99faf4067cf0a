import re

import numpy as np

from app.config.settings import DEMO_GENERATOR
from tests.real.conftest import run_module


def test_a_start_prints_a_few_lines_and_keeps_the_engines_own_in_a_file(demo):
    start = demo.log.partition("Ready on")[0].splitlines()
    assert len(start) < 20
    assert [line for line in start if not re.match(r"[\d-]+ [\d:]+ (INFO|WARNING) ", line)] == []
    (file,) = demo.data_dir.glob("logs/engines-*.log")
    assert str(file) in demo.log
    assert "DiffusionWorker" in file.read_text()


def test_only_a_render_that_the_plan_s_room_does_not_hold_is_tiled(demo, tmp_path):
    run_module("tests.real.planned_savings", demo.data_dir / "models" / DEMO_GENERATOR, tmp_path)
    longer, shorter = np.load(tmp_path / "differences.npy")
    assert longer > 0
    assert shorter == 0
