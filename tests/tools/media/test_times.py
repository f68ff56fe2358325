import pytest
from hypothesis import given
from hypothesis import strategies as st

from lilith.core.errors import ToolError
from lilith.tools.media.decoder import clock, read_time, read_times


@pytest.mark.parametrize(
    ("text", "seconds"),
    [
        ("", []),
        ("83.5", [83.5]),
        ("1:23", [83]),
        ("75:00", [4500]),
        ("01:02:03.5", [3723.5]),
        ("00:01:23,500", [83.5]),
        ("t=83s", [83]),
        ("1m23", [83]),
        ("PT1H2M3S", [3723]),
        ("1.5 min", [90]),
        ("2 Minutes and 5 seconds", [125]),
        ("1 minute, 30 seconds", [90]),
        ("10,20", [10, 20]),
        ("1m, 30", [60, 30]),
        ("1m, 2m and 3m", [60, 120, 180]),
        ("0:10; 0:20 and 1:00:00", [10, 20, 3600]),
        ("1m; 30s", [60, 30]),
    ],
)
def test_times_as_people_write_them(text, seconds):
    assert read_times(text) == seconds


@pytest.mark.parametrize(
    "text", ["-5", "soon", "1:75", "1:2:3:4", "1h30", "5ms", "1e9", "1:00-2:00"]
)
def test_an_unclear_time_is_refused(text):
    with pytest.raises(ToolError, match="Write it as"):
        read_times(text)


def test_one_time_means_one():
    with pytest.raises(ToolError, match="several times"):
        read_time("1, 2")


@given(st.integers(0, 10**8))
def test_a_clock_reads_back(milliseconds):
    assert read_time(clock(milliseconds / 1000)) == pytest.approx(milliseconds / 1000)
