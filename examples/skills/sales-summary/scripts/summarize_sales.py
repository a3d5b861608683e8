#!/usr/bin/env python3
"""Totals the revenue and cost in a sales CSV. references/schema.md describes the input."""

from __future__ import annotations

import argparse
import csv
import decimal
import io
import json
import re
import sys
from dataclasses import dataclass
from decimal import Decimal
from pathlib import Path

COLUMNS = ("region", "revenue", "cost")
CURRENCY = "[$€£¥₹₩]"
TOTAL_LABEL = re.compile(r"(grand |sub-?)?totals?:?|sum", re.IGNORECASE)
SPACED = r"([ '\u2019]\d{3}){1,9}"
# Each decimal mark, and how thousands may be set off beside it: India writes 12,34,567.
STYLES = {
    "point": (".", rf"(,\d{{3}}){{1,9}}|(,\d\d){{1,9}},\d{{3}}|{SPACED}"),
    "comma": (",", rf"(\.\d{{3}}){{1,9}}|{SPACED}"),
}


class InputError(Exception):
    """Something that the file's owner has to mend."""


@dataclass(frozen=True)
class Amount:
    row: int
    column: str
    text: str

    def error(self, fault: str) -> InputError:
        return InputError(f"row {self.row}: {self.column} {self.text!r} {fault}")

    def value(self, style: str) -> Decimal | None:
        """The amount if it is written in `style`."""
        # A symbol between digits, as in 12€50, stays, and so is refused.
        text = re.sub(rf"(?<![\d.,]){CURRENCY}|{CURRENCY}(?![\d.,])", "", self.text, count=1)
        text = " ".join(text.replace("\u2212", "-").split())
        negative = re.fullmatch(r"\((.*)\)|-(.*)|(.*)-", text)
        unsigned = "".join(negative.groups("")) if negative else text.removeprefix("+")
        mark, grouped = STYLES[style]
        number = re.fullmatch(
            rf"(?=\D?\d)(?P<whole>\d{{0,30}}|[1-9]\d{{0,2}}({grouped}))"
            rf"([{mark}](?P<part>\d{{0,30}}))?(?P<power>[eE][+-]?\d\d?)?",
            unsigned.strip(),
        )
        if number is None:
            return None
        digits = re.sub(r"\D", "", number["whole"])
        value = Decimal(f"0{digits}.{number['part'] or 0}{number['power'] or ''}")
        return -value if negative else value


@dataclass(frozen=True)
class Sale:
    region: str
    revenue: Amount
    cost: Amount


def find_header(text: str) -> tuple[str, int]:
    """The delimiter, and the index of the header's row."""
    nearest: set[str] = set()
    for delimiter in ",;\t":
        rows = csv.reader(io.StringIO(text), delimiter=delimiter, skipinitialspace=True)
        for index, row in enumerate(rows):
            found = set(COLUMNS) & {cell.strip().lower() for cell in row}
            if len(found) == len(COLUMNS):
                return delimiter, index
            nearest = max(nearest, found, key=len)
    missing = ", ".join(column for column in COLUMNS if column not in nearest)
    advice = "" if nearest else "; the file must be CSV, saved as UTF-8"
    raise InputError(f"missing columns: {missing}{advice}")


def read_rows(text: str, delimiter: str) -> list[list[str]]:
    """Read strictly, because a quote that is never closed would swallow the rows after it."""
    rows: list[list[str]] = []
    reader = csv.reader(io.StringIO(text), delimiter=delimiter, skipinitialspace=True, strict=True)
    try:
        rows.extend([cell.strip() for cell in row] for row in reader)
    except csv.Error as error:
        raise InputError(f"row {len(rows) + 1}: a quote is out of place ({error})") from error
    return rows


def read_sales(text: str) -> tuple[str, list[Sale]]:
    delimiter, header_index = find_header(text)
    rows = read_rows(text, delimiter)
    header = [cell.lower() for cell in rows[header_index]]
    for column in COLUMNS:
        if header.count(column) > 1:
            raise InputError(f"row {header_index + 1}: there are two columns named {column}")
    width = max(index for index, name in enumerate(header) if name) + 1

    sales = []
    for number, row in enumerate(rows[header_index + 1 :], start=header_index + 2):
        if not any(row):
            continue
        if any(row[width:]):
            raise InputError(
                f"row {number}: it has more cells than the header; "
                f"an amount that holds {delimiter!r} needs quotes"
            )
        cells = dict(zip(header, row))
        revenue, cost = (Amount(number, name, cells.get(name, "")) for name in COLUMNS[1:])
        sales.append(Sale(cells.get("region", ""), revenue, cost))
    return delimiter, sales


def check_amounts(amounts: list[Amount]) -> None:
    currencies: set[str] = set()
    for amount in amounts:
        if not amount.text:
            raise InputError(f"row {amount.row}: {amount.column} is empty")
        if re.fullmatch(r"[+-]?(s?nan|inf|infinity)", amount.text, re.IGNORECASE):
            raise amount.error("is not finite")
        if all(amount.value(style) is None for style in STYLES):
            raise amount.error("is not a number")
        currencies.update(re.findall(CURRENCY, amount.text))
        if len(currencies) > 1:
            raise amount.error("is in another currency than the amounts above it")


def choose_style(amounts: list[Amount], delimiter: str) -> str:
    """The file's decimal mark. It is never guessed where a wrong guess would change a total."""
    needs_comma = [amount for amount in amounts if amount.value("point") is None]
    if needs_comma:
        # Between commas, "1,23" alone is as likely a slip as a decimal comma.
        if delimiter == "," and not any({".", ","} <= set(amount.text) for amount in needs_comma):
            raise needs_comma[0].error("is not a number; for decimal commas, add --decimal comma")
        return "comma"
    if delimiter != "," and all(amount.value("comma") is not None for amount in amounts):
        for amount in amounts:
            if amount.value("point") != amount.value("comma"):
                raise amount.error("can be read two ways; add --decimal point or --decimal comma")
    return "point"


def summarize(text: str, style: str | None) -> dict[str, int | str]:
    delimiter, sales = read_sales(text)
    amounts = [amount for sale in sales for amount in (sale.revenue, sale.cost)]
    check_amounts(amounts)
    style = style or choose_style(amounts, delimiter)

    def value(amount: Amount) -> Decimal:
        number = amount.value(style)
        if number is None:
            raise amount.error(f"does not use the decimal {style}, as this file does")
        return number

    rows, revenue, cost = 0, Decimal(0), Decimal(0)
    for sale in sales:
        figures = value(sale.revenue), value(sale.cost)
        repeats_sum = figures == (revenue, cost)
        where = f"row {sale.revenue.row}"
        if TOTAL_LABEL.fullmatch(sale.region):
            if not repeats_sum:
                raise InputError(f"{where}: {sale.region!r} is not the sum of the rows above it")
            print(f"note: {where} is a total, and is left out", file=sys.stderr)
        elif repeats_sum and rows > 1 and not sale.region:
            raise InputError(f"{where}: it looks like a total; name it Total, or give its region")
        else:
            rows, revenue, cost = rows + 1, revenue + figures[0], cost + figures[1]

    # Adding zero turns -0.00 into 0.00.
    revenue, cost = (total.quantize(Decimal("0.01")) + 0 for total in (revenue, cost))
    return {"rows": rows, "revenue": str(revenue), "cost": str(cost), "profit": str(revenue - cost)}


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("csv", type=Path)
    parser.add_argument("--decimal", choices=STYLES, help="the decimal mark, if it is unclear")
    arguments = parser.parse_args()
    # Enough digits for any sum of the amounts that are accepted to be exact.
    decimal.setcontext(decimal.Context(prec=300, rounding=decimal.ROUND_HALF_UP))
    try:
        # Only the header and the amounts matter, so a region's name may be in any encoding.
        text = arguments.csv.read_text(encoding="utf-8-sig", errors="replace")
        print(json.dumps(summarize(text, arguments.decimal)))
    except (InputError, OSError, csv.Error) as error:
        print(f"error: {error}", file=sys.stderr)
        return 1
    return 0


if __name__ == "__main__":
    sys.exit(main())
