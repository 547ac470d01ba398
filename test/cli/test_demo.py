import PIL.Image
from support import run_cli


def test_demo_reaches_goals_and_writes_gif(tmp_path):
    result = run_cli("demo", cwd=tmp_path)
    assert result.returncode == 0, result.stderr
    assert result.stdout.count("shortest") == 4
    assert "0 contacts" in result.stdout
    assert PIL.Image.open(tmp_path / "demo.gif").n_frames > 20
