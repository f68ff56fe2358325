"""Number formats, colours and ranges: the parts that all spreadsheet formats share."""

import math

import pytest
from hypothesis import given
from hypothesis import strategies as st

from lilith.documents.sheets.number_formats import formatter
from lilith.documents.sheets.sheet import Region, address, describe_colour, position, tinted


@pytest.mark.parametrize(
    ("code", "number", "shown"),
    [
        ("General", 1199.0, "1199"),
        ("General", 0.1 + 0.2, "0.3"),
        ('"$"#,##0', 1199, "$1,199"),
        ('"$"#,##0.00', -2.5, "-$2.50"),
        ('#,##0 "€"', 199.4, "199 € [=199.4]"),
        ("#,##0.00\\ [$zł-415]", 1199, "1,199.00 zł"),
        ("0", 2.5, "3 [=2.5]"),
        ("0.00", 1.005, "1.01 [=1.005]"),
        ("0.0%", 0.07, "7.0%"),
        ("0%", 0.125, "13% [=0.125]"),
        ("#.##", 3, "3"),
        ("00000", 42, "00042"),
        ("(000) 000-0000", 5551234567, "(555) 123-4567"),
        ("0.00E+00", 1199, "1.20E+03 [=1199]"),
        ("# ?/?", 2.5, "2 1/2"),
        ("# ?/8", 0.5, "4/8"),
        ('0.0,,"M"', 1_250_000, "1.3M [=1250000]"),
        ('#,##0;(#,##0);"-"', -1199, "(1,199)"),
        ('#,##0;(#,##0);_(* "-"??_)', 0, "- [=0]"),
        ("0.00;[Red]0.00", -2.5, "-2.50"),
        ("[Blue][<0]-0.0;0.0", -7.5, "-7.5"),
        ("[<0](0.00);0.00", -42.25, "(42.25)"),
        ("[<=-.5]0.0-;0.0", -7.5, "7.5-"),
        ('[<-999]-0.0,"k";[<0]-0;0', -1500, "-1.5k [=-1500]"),
        ("[>100]0.0;(0);0", -5, "(5)"),
        ('0.0;[Red]0.0" (est.)"', -7.5, "7.5 (est.) [=-7.5]"),
        ('[<=-1]"minus "0;0', -5, "minus 5 [=-5]"),
        ('0" t-km";0" t-km"', -7, "-7 t-km"),
        ('0",-";[Red]0",-"', -7, "-7,-"),
        ("-0.0", -7.5, "-7.5 [=-7.5]"),
        ("(0);0", 5, "(5) [=5]"),
        ('"INV-"000', 12, "INV-012"),
        ('"up";"down"', -3, "down [=-3]"),
        ('[>=1000]0.0,"k";0', 999, "999"),
        ('General" days"', 1.5, "1.5 days"),
        (";;;", 7, "[=7]"),
        ("d-mmm-yy", 45000, "2023-03-15"),
        ("d-mmm-yy", 1, "1900-01-01"),
        ("m/d/yy", 45000.75, "2023-03-15 18:00:00"),
        ("dddd", 45000, "2023-03-15 (Wednesday)"),
        ("h:mm AM/PM", 0.5, "12:00:00"),
        ("mm:ss.0", 1.5 / 86400, "00:00:01.500"),
        ("[h]:mm", 1.5, "36:00:00"),
        ("yyyy", 1e12, "1000000000000"),
    ],
)
def test_a_number_is_shown_as_its_format_says(code, number, shown):
    assert formatter(code)([float(number)])[0] == [shown]


def test_the_1904_system_starts_four_years_later():
    assert formatter("m/d/yy", True)([0.0])[0] == ["1904-01-01"]


@given(st.text('0#?.,;%/E+-"\\[]$<=1 hd@_*', max_size=12), st.floats(-1e18, 1e18))
def test_any_format_code_shows_something(code, number):
    [shown], [plain] = formatter(code)([number])
    assert shown and plain


@given(
    st.sampled_from(['#,##0;(#,##0);"-"', '[>=1000]0.0,"k";0', "0.0%", "# ?/?", "d/m/yy", ""]),
    st.lists(st.floats(-1e5, 1e5) | st.sampled_from([0.0, math.inf, -math.inf, math.nan])),
)
def test_numbers_are_shown_together_as_they_are_alone(code, numbers):
    show = formatter(code)
    alone = [show([number]) for number in numbers]
    assert show(numbers) == ([shown for [shown], _ in alone], [plain for _, [plain] in alone])


@pytest.mark.parametrize(
    ("code", "name"),
    {
        "00B050": "green",
        "C6EFCE": "light green",
        "4A86E8": "blue",
        "FFC000": "orange",
        "FFFF00": "yellow",
        "7030A0": "purple",
        "F478A7": "pink",
        "8B4513": "brown",
        "D9D9D9": "light grey",
        "FFFFFF": "white",
        "000000": "black",
    }.items(),
)
def test_colours_have_plain_names(code, name):
    assert describe_colour(code) == f"#{code} ({name})"


def test_a_tint_lightens_or_darkens():
    assert (tinted("FFFFFF", -0.5), tinted("4472C4", 0.8)) == ("808080", "DAE3F3")


@given(st.integers(1, 1_048_576), st.integers(1, 16_384))
def test_an_address_reads_back(row, column):
    assert position(address(row, column)) == (row, column)


@given(st.sets(st.tuples(st.integers(1, 6), st.integers(1, 6))))
def test_ranges_cover_each_cell_once(cells):
    region = Region()
    for row, column in cells:
        region.add(column, [row])
    covered = [
        (row, column)
        for area in region.areas()
        for row in range(area.top, area.bottom + 1)
        for column in range(area.left, area.right + 1)
    ]
    assert sorted(covered) == sorted(cells)


def test_banded_rows_are_one_item_and_an_odd_one_stands_out():
    region = Region()
    for column in (1, 2, 3):
        region.add(column, [*range(2, 1001, 2), 1005])
    assert str(region) == "A2:C2 and every 2 rows down to A1000:C1000, A1005:C1005"
