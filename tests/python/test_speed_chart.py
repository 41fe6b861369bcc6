import runpy

import plain


def test_the_readmes_chart_shows_todays_table():
    chart = runpy.run_path(plain.ROOT / "tools/speed_chart.py")
    drawn = chart["draw"]((plain.ROOT / "docs/benchmarks.md").read_text())
    assert (plain.ROOT / "docs/speed.svg").read_text() == drawn, "run tools/speed_chart.py"
