"""The base of every method and schedule: a frozen dataclass of settings with a name."""

import dataclasses
import re
from typing import Any


class Settings:
    """Settings shared by Python, the command line and experiment files, where ``QLearning`` is ``q-learning``."""

    @classmethod
    def name(cls) -> str:
        return re.sub(r"(?<=[a-z])(?=[A-Z])|(?<=[A-Z])(?=[A-Z][a-z])", "-", cls.__name__).lower()

    def __repr__(self) -> str:
        fields: Any = dataclasses.fields(self)  # type: ignore[arg-type]
        settings = {field.name: (getattr(self, field.name), field.default) for field in fields}
        changed = (
            f"{name}={value!r}"
            for name, (value, default) in settings.items()
            if repr(value) != repr(default)
        )
        return f"{type(self).__name__}({', '.join(changed)})"
