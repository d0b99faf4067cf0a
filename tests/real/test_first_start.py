import re


def test_a_start_prints_a_few_lines_and_keeps_the_engines_own_in_a_file(demo):
    start = demo.log.partition("Ready on")[0].splitlines()
    assert len(start) < 20
    assert [line for line in start if not re.match(r"[\d-]+ [\d:]+ (INFO|WARNING) ", line)] == []
    (file,) = demo.data_dir.glob("logs/engines-*.log")
    assert str(file) in demo.log
    assert "DiffusionWorker" in file.read_text()
