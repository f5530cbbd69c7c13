import csv

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from motionmodel.errors import InputError
from motionmodel.io.tables import read_trace, write_table


@pytest.fixture
def trace(tmp_path):
    def read(text, **options):
        (tmp_path / "trace.csv").write_text(text, encoding="utf-8", newline="")
        return read_trace(tmp_path / "trace.csv", **options)

    return read


@pytest.mark.parametrize(
    "text",
    [
        "time_s,x\n0,1.5\n0.2,-2\n0.4,1203.25\n",
        "0 1.5\n  0.2   -2\n0.4 1203.25",
        "0,0 1,5\n0,2 -2\n0,4 1203,25\n",
        "# time (s) x\n0 1.5\n0.2 -2\n# a pause\n0.4 1203.25\n",
        '\ufeff"Frame";"Timestamp";"x"\r\n0;0;1,5\r\n12;200;−2\r\n24;400;1.203,25\r\n0;0;0\r\n',
        'Case 12, day 3\nRate,5\n\nTIME [ms],x,note\n0,1.5,\n,,\n200,-2,cough\n400,"1,203.25",\nTotal,1202.75,\n',
        "sep=;\nx;Time\nmm;ms\n1,5;0\n-2;200\n1 203,25;400\n",
        ",t,x\n0,0,1.5\n1,0.2,-2\n2,0.4,1203.25\n",
        "time\tx\n23:59:59.8\t1.5\n00:00:00.0\t-2\n00:00:00.2\t1203.25\n",
        "time,x\n2024-01-31T23:59:59.8,1.5\n2024-02-01T00:00:00,-2\n2024-02-01T00:00:00.2,1203.25\n",
        "time,x\n0 ms,1.5 mm\n200 ms,-2 mm\n400 ms,1203.25 mm\n",
        "time,x\n0.4,1203.25\n0.2,-2\n0,1.5\n",
        "time,x\n0,1.5\ntime,x\n0.2,-2\n0.4,1203.25\nEnd of export\n",
    ],
)
def test_every_spelling_gives_the_same_trace(trace, text):
    found = trace(text)
    assert found.times_s.tolist() == [0, 0.2, 0.4]
    assert found.values.tolist() == [[1.5], [-2], [1203.25]]
    assert found.names in (("x",), ("x (mm)",), ("value1",))


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("time,x\n0,1.5\n1,2\n2,1\n", "`time_unit`"),
        ("x,y\n3,1.5\n1,2\n2,1\n", "`interval_s`"),
        ("time,x\n0,1.5\n0.2,about 2\n0.4,1\n", "line 3.*about 2"),
        ("time,x\n#DIV/0!,1.5\n0.2,2\n0.4,1\n", "line 2.*DIV"),
        ("time,x\nnoon,1.5\nlater,2\nlast,3\n", "line 2.*noon"),
        ("time,x\n0,0,1,5\n0,2,2,5\n", "decimal commas"),
        ("3,5\n1,25\n2,5\n", "decimal mark"),
        ("time,x\n0,1\n0.2,1\n0.4,1\n0,1\n0.2,1\n0.4,1\n", "line 5.*stops advancing"),
        ("time,x\n", "no rows"),
        ("Terms of use\nVersion 2\nYou may copy this,\nif you keep\nthe notice, and\nname us.\n", "not a table"),
    ],
)
def test_what_is_ambiguous_or_wrong_is_named(trace, text, message):
    with pytest.raises(InputError, match=message):
        trace(text)


def test_options_supply_the_timing(trace):
    assert trace("time,x\n0,1.5\n1,2\n", time_unit="ms").times_s.tolist() == [0, 0.001]
    single = trace("x\n3,5\n1,25\n2\n", interval_s=0.1)
    assert (single.times_s.tolist(), single.values.tolist()) == ([0, 0.1, 0.2], [[3.5], [1.25], [2]])


def test_rows_are_mended_from_earlier_rows_only(trace):
    rows = [f"{100 * n},{n}" for n in range(40)]
    rows[20], rows[25], rows[30] = "4.2,20", "2400,25", "3000,"
    whole = trace("\n".join(["t,x", *rows]))
    assert whole.times_s[[20, 25, 26]].tolist() == [2, 2.45, 2.6]
    assert whole.values[29:32, 0].tolist() == [29, 29, 31]
    assert len(whole.notes) == 2
    for count in (21, 26, 31):
        assert np.array_equal(trace("\n".join(["t,x", *rows[:count]])).times_s, whole.times_s[:count])


@given(
    values=st.lists(st.tuples(*[st.integers(-(10**7), 10**7)] * 2), min_size=2, max_size=8),
    form=st.sampled_from([",.", ";.", ";,", "\t.", "\t,", " .", " ,"]),
    header=st.booleans(),
)
def test_any_numbers_survive_any_separator(tmp_path_factory, values, form, header):
    rows = [[f"{n / 4:.2f}", *(str(value / 1000) for value in row)] for n, row in enumerate(values)]
    lines = [form[0].join(row).replace(".", form[1]) for row in [["time", "a", "b"]] * header + rows]
    path = tmp_path_factory.mktemp("table") / "trace.txt"
    path.write_text("\n".join(lines))
    assert np.array_equal(read_trace(path).values, np.array(values) / 1000)


def test_formulas_are_written_as_text_and_numbers_as_they_are(tmp_path):
    write_table(
        tmp_path / "a.csv", ["=a", "b"], iter([["=1+1", -1.5], ["@x", "-2e-3"], ["liver-1, é", np.float32(0.1)]])
    )
    with (tmp_path / "a.csv").open(encoding="utf-8", newline="") as file:
        assert list(csv.reader(file)) == [["'=a", "b"], ["'=1+1", "-1.5"], ["'@x", "-2e-3"], ["liver-1, é", "0.1"]]
