from lilith.documents.office.drawings import describe_chart


def points(*values):
    return "".join(f'<pt idx="{n}"><v>{v}</v></pt>' for n, v in enumerate(values) if v is not None)


def describe(area, data=""):
    xml = f"<chartSpace>{data}<chart><plotArea>{area}</plotArea></chart></chartSpace>"
    return describe_chart(xml.encode()).split("\n")


def test_points_stay_with_their_categories_across_a_gap():
    series = f"""<ser><tx><v>Pots</v></tx><cat><f>S!A1:A3</f>{points("a", "b", "c")}</cat>
    <val><f>S!B1:B3</f><formatCode>General</formatCode>{points("4.4000000000000004", None, 2)}</val>
    </ser>"""
    axis = '<valAx><axPos val="l"/><title><tx><p><t>Count</t></p></tx></title></valAx>'
    plot = f'<barChart><barDir val="col"/><grouping val="stacked"/>{series}</barChart>'
    assert describe(plot + axis) == [
        "Chart (stacked column)",
        "Vertical axis: Count",
        "Series Pots (from S!A1:A3 and S!B1:B3): a = 4.4; b = (blank); c = 2",
    ]


def test_dates_and_percentages_are_as_displayed():
    days = f"<cat><formatCode>m/d/yyyy</formatCode>{points(45292)}</cat>"
    shares = f"<val><formatCode>0%;[Red]0%</formatCode>{points(0.07)}</val>"
    assert describe(f"<lineChart><ser>{days}{shares}</ser></lineChart>")[1:] == [
        "Series 1: 2024-01-01 = 7%"
    ]


def test_grouped_categories():
    levels = f"<cat><lvl>{points('Q4', 'Q1', 'Q2')}</lvl><lvl>{points(2023, 2024)}</lvl></cat>"
    found = describe(f"<pieChart><ser>{levels}<val>{points(1, 2, 3)}</val></ser></pieChart>")
    assert found[1] == "Series 1: 2023 / Q4 = 1; 2024 / Q1 = 2; 2024 / Q2 = 3"


def test_an_extended_chart_keeps_its_data_apart():
    data = f'<data id="0"><strDim>{points("In")}</strDim><numDim>{points(5)}</numDim></data>'
    area = (
        '<plotAreaRegion><series layoutId="waterfall"><dataId val="0"/></series></plotAreaRegion>'
    )
    assert describe(area, f"<chartData>{data}</chartData>") == [
        *("Chart (waterfall)", "Series 1: In = 5")
    ]
