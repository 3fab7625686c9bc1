import os
import subprocess

from support.cli import COMMAND


def test_a_result_that_nobody_reads_is_no_error(tmp_path):
    (tmp_path / "c.yaml").write_text("behaviors: {A: {}}")
    reader, writer = os.pipe()
    os.close(reader)
    command = [*COMMAND, "check", "c.yaml"]
    done = subprocess.run(command, cwd=tmp_path, stdout=writer, stderr=subprocess.PIPE, timeout=120)
    os.close(writer)
    assert (done.returncode, done.stderr) == (0, b"")
