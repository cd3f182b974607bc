"""What a user may say about how a folder or a table is to be read."""

from pathlib import Path

import attrs

from .._common.errors import FscilError


@attrs.frozen(kw_only=True)
class Reading:
    """The settings of the same names."""

    label_column: str | None = None
    photos: Path | None = attrs.field(default=None, converter=attrs.converters.optional(Path))
    keep_names: bool = False

    @property
    def is_for_a_table(self) -> bool:
        return self.label_column is not None or self.photos is not None

    def check_without_table(self, data: object) -> None:
        if self.is_for_a_table:
            raise FscilError(f"--label-column and --photos are for a label table, and {data} has none.")
