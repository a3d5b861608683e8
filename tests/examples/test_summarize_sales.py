import json
import random
import subprocess
import sys
from decimal import Decimal
from pathlib import Path

import pytest

SCRIPT = Path(__file__).parents[2] / "examples/skills/sales-summary/scripts/summarize_sales.py"
HEADER = "region,revenue,cost\n"


@pytest.fixture
def summarize(tmp_path):
    def run(content, *options):
        path = tmp_path / "sales.csv"
        path.write_bytes(content if isinstance(content, bytes) else content.encode())
        return subprocess.run(
            [sys.executable, SCRIPT, path, *options], capture_output=True, text=True
        )

    return run


def figures(result):
    assert result.returncode == 0, result.stderr
    printed = json.loads(result.stdout)
    assert list(printed) == ["rows", "revenue", "cost", "profit"]
    return tuple(printed.values())


SAME_SALES = {
    "plain": HEADER + "N,1200.50,700\nS,-40,0.25\n",
    "separators": HEADER + 'N,"1,200.50",700\nS,-40,.25',
    "excel utf-8": "\ufeffRegion,Revenue,Cost,\r\nN,1.2005E+03,700,\r\nS,-40,0.25,\r\n,,,\r\n",
    "excel ansi": (HEADER + "Zürich,1200.5,700\nS,-40,0.25\n").encode("cp1252"),
    "accounting": HEADER + 'N," $1,200.50 ", $700.00 \nS, $(40.00),$0.25\n',
    "german": "region;revenue;cost\nN;1.200,50 €;700\nS;40-;0,25\n",
    "french": "sep=;\nregion;revenue;cost\nN;1\u202f200,50;700\nS;\u221240;0,25\n",
    "swiss": "region\trevenue\tcost\nN\t1'200.50\t700\nS\t-40\t0.25\n",
    "title, extras": 'Q3\n\nnote, cost ,REVENUE,region\n"a\nb",700,1200.5,N\n\n,0.25,-40,S\n',
    "old mac": "region,revenue,cost\rN,1200.50,700\rS,-40,0.25\r",
    "total row": HEADER + "N,1200.50,700\nS,-40,0.25\nTotal,1160.50,700.25\n",
}


@pytest.mark.parametrize("content", SAME_SALES.values(), ids=SAME_SALES)
def test_files_as_people_save_them(summarize, content):
    assert figures(summarize(content)) == (2, "1160.50", "700.25", "460.25")


@pytest.mark.parametrize(
    ("rows", "expected"),
    [
        ("N,100,60\nN,100,60\n", (2, "200.00", "120.00", "80.00")),
        ("N,0.1,0\nN,0.2,1.005\n", (2, "0.30", "1.01", "-0.71")),
        ('N,"1,200",-0.001\n', (1, "1200.00", "0.00", "1200.00")),
        (f"N,{'9' * 30},0.01\n", (1, "9" * 30 + ".00", "0.01", "9" * 29 + "8.99")),
        ("", (0, "0.00", "0.00", "0.00")),
    ],
)
def test_totals_are_exact(summarize, rows, expected):
    assert figures(summarize(HEADER + rows)) == expected


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("region,revenue\nN,1\n", "missing columns: cost"),
        ("", "missing columns: region, revenue, cost"),
        (HEADER.encode("utf-16"), "saved as UTF-8"),
        ("region,cost,revenue,cost\n", "row 1: there are two columns named cost"),
        (HEADER + "N,1,1\n\nS,,1\n", "row 4: revenue is empty"),
        (HEADER + "N,1\n", "row 2: cost is empty"),
        (HEADER + "N,lots,1\n", "row 2: revenue 'lots' is not a number"),
        (HEADER + "N,1_000,1\n", "row 2: revenue '1_000' is not a number"),
        (HEADER + "N,--1,1\n", "row 2: revenue '--1' is not a number"),
        (HEADER + "N,#DIV/0!,1\n", "row 2: revenue '#DIV/0!' is not a number"),
        (HEADER + 'N,"1,23",1\n', "row 2: revenue '1,23' is not a number"),
        (HEADER + "N,12€50,1\n", "row 2: revenue '12€50' is not a number"),
        (HEADER + 'N,"1,200",1\nS,1.20.000,1\n', "row 3: revenue '1.20.000' is not a number"),
        (HEADER + 'N,"1,200",1\nS,1.200.000,1\n', "row 3: revenue '1.200.000' is not a number"),
        (HEADER + "N,1,NaN\n", "row 2: cost 'NaN' is not finite"),
        (HEADER + "N,-Infinity,1\n", "row 2: revenue '-Infinity' is not finite"),
        (HEADER + "N,1e999,1\n", "row 2: revenue '1e999' is not a number"),
        (HEADER + "N,1,200.50,700\n", "row 2: it has more cells than the header"),
        (HEADER + "N,$1,€1\n", "row 2: cost '€1' is in another currency"),
        ('region,revenue,cost,note\nN,1,1,"open\nS,2,2,\n', "row 2: a quote is out of place"),
        (HEADER + "N,1,1\nTotal,5,1\n", "row 3: 'Total' is not the sum"),
        (HEADER + "N,1,1\nS,2,2\n,3,3\n", "row 4: it looks like a total"),
        ("region;revenue;cost\nN;1.200;7\n", "row 2: revenue '1.200' can be read two ways"),
        ("region;revenue;cost\nN;1,5;1.5\n", "row 2: cost '1.5' does not use the decimal comma"),
    ],
)
def test_a_refusal_names_the_row_and_prints_no_figures(summarize, content, message):
    result = summarize(content)
    assert (result.returncode, result.stdout) == (1, "")
    assert message in result.stderr


def test_an_unclear_decimal_mark_can_be_given(summarize):
    content = "region;revenue;cost\nN;1.200;7\n"
    assert figures(summarize(content, "--decimal", "comma"))[1] == "1200.00"
    assert figures(summarize(content, "--decimal", "point"))[1] == "1.20"


def test_random_ledgers_add_up_to_the_cent(summarize):
    generator = random.Random(1)
    for _ in range(5):
        cents = [[generator.randint(-(10**12), 10**12) for _ in range(2)] for _ in range(200)]
        lines = "".join(f'N,"{Decimal(r) / 100:,.2f}",{Decimal(c) / 100}\n' for r, c in cents)
        revenue, cost = map(sum, zip(*cents, strict=True))
        rows, *totals = figures(summarize(HEADER + lines))
        assert [rows, *(Decimal(total) * 100 for total in totals)] == [
            200,
            revenue,
            cost,
            revenue - cost,
        ]
