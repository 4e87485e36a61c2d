"""The built-in features, under their names on the command line."""

from tabrl.learning.approximation.encoding import Basis
from tabrl.learning.approximation.fourier import Fourier
from tabrl.learning.approximation.tiles import Tiles

BASES: dict[str, type[Basis]] = {kind.name(): kind for kind in (Tiles, Fourier)}
