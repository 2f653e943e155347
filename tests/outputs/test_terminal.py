from monitor.outputs.terminal.summary import print_summary
from tests.outputs.test_report import table
from tests.support.product import replay


def test_the_summary_keeps_to_the_time_zone_and_pads_no_line(capsys):
    print_summary(replay(table(rows=3000, days=360, decay=2, age=[60]), timezone="Asia/Tokyo"))
    lines = capsys.readouterr().out.splitlines()
    starts = [line.split()[0] for line in lines if line.lstrip().startswith("20")]
    assert starts == ["2020-01-01", "2020-04-01", "2020-07-01", "2020-10-01"]
    assert lines == [line.rstrip() for line in lines]
    assert any("Give it the same file" in line for line in lines)


def test_the_summary_withholds_the_outcomes_of_a_few_rows(capsys):
    print_summary(replay(table(rows=3, days=3, outcome=[1])))
    (rows,) = (line for line in capsys.readouterr().out.splitlines() if line.startswith("Rows"))
    assert rows.split() == ["Rows", "3", "labelled"]
