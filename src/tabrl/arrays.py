"""Names for the array types that tabrl passes around."""

import numpy as np
from numpy.typing import NDArray

Floats = NDArray[np.float64]
Indices = NDArray[np.uint32]  # unsigned, which spares compiled code its check for negative indices
Integers = NDArray[np.int64]
Flags = NDArray[np.bool_]
