"""Names for what a user may give. Each one that is ``Any`` says what it accepts."""

from collections.abc import Hashable
from typing import Any

# The name of a state or an action: a number, a text, a tuple of them, or anything that hashes.
type Label = Hashable

# A label on its way to or from the user's code, which knows its real type and may index it or add
# to it. On the way in it may also be an observation: a list, an array or a dict.
type UserLabel = Any

# The path of a CSV, TSV, Excel or Parquet file, a polars or pandas frame, an Arrow table, or a dict
# of columns. pandas is optional, so the union cannot be spelled out.
type TableLike = Any

# Any other input that is open by nature, and whose form the function that takes it finds out.
type UserInput = Any
