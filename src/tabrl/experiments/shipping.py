"""Getting a study's source and methods to the workers of an executor."""

import contextlib
import pickle
import sys
import threading
import uuid
from collections.abc import Sequence
from concurrent.futures import Executor, Future
from typing import Protocol

from tabrl._core.aliases import UserInput
from tabrl._core.fingerprint import own_code, user_modules
from tabrl.errors import Error, InputError
from tabrl.experiments.tasks import Arrays, Part, measure

MOST_UNPICKLED = 8  # variants that a worker remembers

# On a worker.
_unpickled: dict[str, Part] = {}  # by key
_unpacking = threading.Lock()


class Shipper(Protocol):
    def submit(self, part: Part) -> Future[Arrays]: ...

    def close(self) -> None:
        """Take back whatever was left with the workers."""


def shipper_for(executor: Executor, templates: Sequence[Part]) -> Shipper:
    dask = sys.modules.get("distributed.cfexecutor")  # whoever has its executor has imported it
    if dask is not None and isinstance(executor, dask.ClientExecutor):
        return OncePerWorker(executor, templates)
    return WithEachPart(executor)


class WithEachPart:
    """For an executor that has no way to reach each of its workers."""

    def __init__(self, executor: Executor) -> None:
        self._executor = executor
        self._latest: dict[str, bytes] = {}  # one variant, since its parts come together

    def submit(self, part: Part) -> Future[Arrays]:
        if part.key not in self._latest:
            self._latest = {part.key: _pickled([part])}
        load = self._latest[part.key]
        return self._executor.submit(measure_enclosed, part.code, load, part.key, part.runs)

    def close(self) -> None:
        pass


class OncePerWorker:
    """Sends all the variants as a plugin, which Dask gives to each worker, even a late one."""

    def __init__(self, executor: UserInput, templates: Sequence[Part]) -> None:
        self._executor = executor
        self._client = executor._client  # Dask has no public way from one to the other
        self._templates = templates
        self._name: str | None = None  # until a part is needed, which a finished study never does

    def submit(self, part: Part) -> Future[Arrays]:
        if self._name is None:
            plugin = _plugin(_pickled(self._templates))
            self._name = f"tabrl-{uuid.uuid4().hex}"
            self._client.register_plugin(plugin, name=self._name)
        return self._executor.submit(measure_shipped, part.code, self._name, part.key, part.runs)

    def close(self) -> None:
        if self._name is not None:
            with contextlib.suppress(Exception):  # a cluster that is gone must not cost the study
                self._client.unregister_worker_plugin(self._name)


def _plugin(load: bytes) -> UserInput:
    from distributed import WorkerPlugin

    class Shipment(WorkerPlugin):
        """Defined here to travel with its code, so that any worker can take it, tabrl or not."""

        def __init__(self, load: bytes) -> None:
            self.load = load
            self.parts = None

    return Shipment(load)


def measure_enclosed(code: str, load: bytes, key: str, runs: range) -> Arrays:
    """Do a part elsewhere. The first copy of the user's functions is kept, to compile them once."""
    _check_version(code)
    with _unpacking:
        if key not in _unpickled:
            if len(_unpickled) > MOST_UNPICKLED:
                _unpickled.clear()
            [_unpickled[key]] = pickle.loads(load)
        part = _unpickled[key]
    return measure(part.with_runs(runs))


def measure_shipped(code: str, name: str, key: str, runs: range) -> Arrays:
    """Do a part on a Dask worker. All the variants share one copy of the source."""
    from distributed import get_worker

    _check_version(code)
    shipment = get_worker().plugins[name]
    with _unpacking:
        if shipment.parts is None:
            shipment.parts = {part.key: part for part in pickle.loads(shipment.load)}
            del shipment.load
    return measure(shipment.parts[key].with_runs(runs))


def _check_version(code: str) -> None:
    if code != own_code():
        raise Error("A worker has another version of tabrl. Install the same one on every machine.")


def _pickled(parts: Sequence[Part]) -> bytes:
    """Pickle some parts with the code of the user's own modules, which the workers may lack."""
    import cloudpickle

    registered = cloudpickle.list_registry_pickle_by_value()
    modules = [module for module in user_modules() if module.__name__ not in registered]
    with contextlib.suppress(pickle.PicklingError, TypeError), contextlib.ExitStack() as stack:
        for module in modules:
            cloudpickle.register_pickle_by_value(module)
            stack.callback(cloudpickle.unregister_pickle_by_value, module)
        return bytes(cloudpickle.dumps(parts))

    # A module that holds a lock or an open file cannot travel, so the workers must import it.
    try:
        return bytes(cloudpickle.dumps(parts))
    except (pickle.PicklingError, TypeError) as error:
        raise InputError(f"The source or the method cannot be sent to a worker: {error}.") from None
