import csv
import io

from hypothesis import example, given
from hypothesis import strategies as st

from fscil_plugins._common.terminal import csv_text


@given(st.lists(st.text(), min_size=1, max_size=3))
@example(["rose\r", "a\r\nb", "\n"])
def test_any_name_stays_in_its_row(names):
    rows = [[f"class {name}", "1"] for name in names]
    assert list(csv.reader(io.StringIO(csv_text(rows), newline=""))) == rows
