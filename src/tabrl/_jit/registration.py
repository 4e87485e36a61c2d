"""Telling a compiler of the functions marked ``@inline`` and the classes marked ``@compiled``."""

import inspect
from dataclasses import dataclass, field
from types import ModuleType
from typing import Any

from numba import types

from tabrl._jit.decorators import Function, marked_functions, marked_methods


@dataclass
class Registry:
    """What one compiler has been told. ``extending`` and ``templates`` are its modules."""

    target: str  # Numba's name for the hardware
    extending: ModuleType
    templates: ModuleType
    options: dict[str, object]  # with which marked code is compiled
    _functions: set[Function] = field(default_factory=set)
    _method_names: set[str] = field(default_factory=set)

    def update(self) -> None:
        """Register whatever has been marked since the last call."""
        for function, options in marked_functions:
            if function not in self._functions:
                self._functions.add(function)
                self.implement(function, function, **options)
        for method in marked_methods:
            if method.__name__ not in self._method_names:
                self._method_names.add(method.__name__)
                self._register_method(method.__name__, inspect.signature(method))

    def implement(self, function: Function, implementation: Function, **options: object) -> None:
        """Make compiled calls of one function run another."""

        def choose(*args: object, **kwargs: object) -> Function:
            return implementation

        self._overload(function, choose, options)

    def _overload(self, function: Function, choose: Function, options: dict[str, object]) -> None:
        register = self.extending.overload(
            function, strict=False, jit_options=self.options | options, target=self.target
        )
        register(choose)

    def _register_method(self, name: str, signature: inspect.Signature) -> None:
        """Make ``part.name(...)`` call the method of that name in any named tuple's own class."""

        def choose(self: Any, *args: object, **kwargs: object) -> Function:
            return getattr(self.instance_class, name)

        choose.__signature__ = signature  # type: ignore[attr-defined]
        self._overload(choose, choose, {})
        template = self.templates.make_overload_method_template(
            types.BaseNamedTuple, name, choose, inline="never", target=self.target
        )

        @self.templates.infer_getattr
        class Method(template):  # type: ignore[misc, valid-type]
            def _resolve(self, owner: Any, attribute: str) -> Any:
                """Leave alone the tuples, ours or a library's, in which the name is a field."""
                if not inspect.isfunction(vars(owner.instance_class).get(attribute)):
                    return None
                return super()._resolve(owner, attribute)
