"""The base of every method and schedule: a frozen dataclass of settings with a name."""

import dataclasses
import re

_BETWEEN_WORDS = re.compile(r"(?<=[a-z])(?=[A-Z])|(?<=[A-Z])(?=[A-Z][a-z])")


class Settings:
    """Settings shared by Python, the command line and experiment files."""

    @classmethod
    def name(cls) -> str:
        """Give the name that the command line and experiment files use.

        Returns:
            The class's name in lower case with hyphens: ``QLearning`` is ``q-learning``.
        """
        return _BETWEEN_WORDS.sub("-", cls.__name__).lower()

    def __repr__(self) -> str:
        changed = []
        for field in dataclasses.fields(self):  # type: ignore[arg-type]
            shown = repr(getattr(self, field.name))
            if shown != repr(field.default):
                changed.append(f"{field.name}={shown}")
        return f"{type(self).__name__}({', '.join(changed)})"
