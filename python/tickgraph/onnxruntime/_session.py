"""InferenceSession."""

import os
import shutil
import threading
import time
from collections.abc import Callable, Mapping, Sequence
from contextlib import nullcontext
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from .. import Error, InvalidArgumentError, Model, Port, Session
from . import _profiles, _providers
from ._binding import IOBinding
from ._errors import not_implemented, translated
from ._options import RunOptions, SessionOptions
from ._pool import SessionPool
from ._providers import ProviderOptions, Providers
from ._values import OrtValue, type_name

# What ONNX Runtime reports for a model that states no version.
_NO_VERSION = 2**63 - 1


@dataclass(frozen=True)
class NodeArg:
    name: str
    type: str
    shape: list[int | str | None]


@dataclass(frozen=True)
class ModelMetadata:
    producer_name: str
    graph_name: str
    domain: str
    description: str
    graph_description: str
    version: int
    custom_metadata_map: dict[str, str]


def _node_arg(port: Port, sizes: Mapping[str, int]) -> NodeArg:
    if port.map_keys is not None:
        key = "string" if isinstance(port.map_keys[0], str) else "int64"
        return NodeArg(port.name, f"seq(map({key},tensor(float)))", [])
    kind = f"tensor({type_name(port.dtype)})"
    kind = f"seq({kind})" if port.sequence else kind
    declared = () if port.sequence else port.shape or ()
    shape = [sizes.get(size, size) if isinstance(size, str) else size for size in declared]
    return NodeArg(port.name, f"optional({kind})" if port.optional else kind, shape)


class InferenceSession:
    """Any number of threads may run it at once."""

    def __init__(
        self,
        path_or_bytes: str | bytes | os.PathLike[str],
        sess_options: SessionOptions | None = None,
        providers: Providers | None = None,
        provider_options: ProviderOptions | None = None,
        **keywords: Any,
    ) -> None:
        if not isinstance(path_or_bytes, str | bytes | os.PathLike):
            raise TypeError(f"a model is a path or bytes, not {type(path_or_bytes).__name__}")
        if keywords.get("read_config_from_model"):
            raise not_implemented("read_config_from_model")
        # Libraries read these two, though ONNX Runtime calls them private.
        self._model_path = None if isinstance(path_or_bytes, bytes) else os.fspath(path_or_bytes)
        self._sess_options = sess_options or SessionOptions()
        try:
            self._model = Model(path_or_bytes)
        except Error as error:
            raise translated(error) from error
        inputs, outputs = self._model.inputs, self._model.outputs
        self._input_names = {port.name for port in inputs}
        self._required_names = {port.name for port in inputs if not port.has_default and not port.optional}
        self._output_names = [port.name for port in outputs]
        self._known_outputs = set(self._output_names)
        self._map_keys = {port.name: port.map_keys for port in outputs if port.map_keys is not None}
        self._profiling_start_ns = time.time_ns() if self._sess_options.enable_profiling else 0
        self._open(providers or self._sess_options._providers, provider_options)
        if copy := self._sess_options.optimized_model_filepath:
            _save_copy(path_or_bytes, Path(copy))

    def get_inputs(self) -> list[NodeArg]:
        return self._described([port for port in self._model.inputs if not port.has_default])

    def get_overridable_initializers(self) -> list[NodeArg]:
        return self._described([port for port in self._model.inputs if port.has_default])

    def get_outputs(self) -> list[NodeArg]:
        return self._described(self._model.outputs)

    def get_modelmeta(self) -> ModelMetadata:
        known = self._model.metadata
        version = _NO_VERSION if known.version is None else known.version
        texts = (known.producer, known.name, known.domain, known.description, known.graph_description)
        return ModelMetadata(*texts, version, dict(known.properties))

    def get_session_options(self) -> SessionOptions:
        return self._sess_options

    def get_providers(self) -> list[str]:
        return list(self._chosen_providers)

    def get_provider_options(self) -> dict[str, dict[str, str]]:
        return {name: dict(options) for name, options in self._chosen_providers.items()}

    def set_providers(
        self, providers: Providers | None = None, provider_options: ProviderOptions | None = None
    ) -> None:
        self._open(providers or [], provider_options)

    def disable_fallback(self) -> None:
        """A run that fails is never tried again on another provider."""

    def enable_fallback(self) -> None:
        """It has no effect."""

    def run(
        self,
        output_names: Sequence[str] | None,
        input_feed: Mapping[str, Any],
        run_options: RunOptions | None = None,
    ) -> list[Any]:
        return self._execute(output_names, input_feed, run_options, False)

    def run_with_ort_values(
        self,
        output_names: Sequence[str] | None,
        input_dict_ort_values: Mapping[str, OrtValue],
        run_options: RunOptions | None = None,
    ) -> list[OrtValue]:
        return [OrtValue(result) for result in self.run(output_names, input_dict_ort_values, run_options)]

    def run_async(
        self,
        output_names: Sequence[str] | None,
        input_feed: Mapping[str, Any],
        callback: Callable[[list[Any], Any, str], None],
        user_data: Any,
        run_options: RunOptions | None = None,
    ) -> None:
        """Another thread runs, then calls `callback(results, user_data, error)`. No error is ""."""

        def work() -> None:
            try:
                results, message = self.run(output_names, input_feed, run_options), ""
            except Exception as error:
                results, message = [], str(error)
            callback(results, user_data, message)

        threading.Thread(target=work).start()

    def io_binding(self) -> IOBinding:
        return IOBinding(self)

    def run_with_iobinding(self, iobinding: IOBinding, run_options: RunOptions | None = None) -> None:
        iobinding._run(run_options)

    def get_profiling_start_time_ns(self) -> int:
        return self._profiling_start_ns

    def end_profiling(self) -> str:
        """Writes tickgraph's trace, for Perfetto, and gives its path. Empty unless profiling is on."""
        if not self._profiling_start_ns:
            return ""
        started = time.strftime("%Y-%m-%d_%H-%M-%S", time.localtime(self._profiling_start_ns / 1e9))
        path = f"{self._sess_options.profile_file_prefix}_{started}.json"
        Path(path).write_text(self._pool.profile().report("trace"), "utf-8")
        return path

    def _described(self, ports: list[Port]) -> list[NodeArg]:
        return [_node_arg(port, self._sess_options._sizes) for port in ports]

    def _open(self, providers: Providers, provider_options: ProviderOptions | None) -> None:
        chosen = _providers.choose(providers, provider_options)
        options = {
            "threads": max(self._sess_options.intra_op_num_threads, 0) or "all",
            "profile": bool(self._profiling_start_ns) or _profiles.are_wanted(),
        }
        try:
            self._pool = SessionPool(self._model, options | _providers.device_options(chosen))
        except Error as error:
            raise translated(error) from error
        self._chosen_providers = chosen
        _profiles.write_on_release(self, self._pool, Path(self._model_path or "model").stem)

    def _execute(
        self,
        output_names: Sequence[str] | None,
        feed: Mapping[str, Any],
        run_options: RunOptions | None,
        keeps_on_device: bool,
        buffers: Mapping[str, Any] | None = None,
    ) -> list[Any]:
        if not feed.keys() >= self._required_names:
            raise ValueError(f"the inputs {sorted(self._required_names - feed.keys())} are missing")
        if isinstance(output_names, str):
            raise TypeError("output_names must be a list of names, or None")
        inputs = {name: value._content if type(value) is OrtValue else value for name, value in feed.items()}
        wanted = list(dict.fromkeys(output_names)) if output_names else None
        pool = self._pool
        try:
            if wanted and not self._known_outputs.issuperset(wanted):
                raise InvalidArgumentError(f"the model's outputs are {self._output_names}, not {wanted}")
            session = pool.take()
            try:
                if run_options is None and not buffers:
                    results = session.run(inputs, wanted, keep_on_device=keeps_on_device)
                else:
                    results = _run_bound(session, inputs, wanted, keeps_on_device, buffers or {}, run_options)
            finally:
                pool.give_back(session)
        except Error as error:
            raise translated(error) from error
        for name, keys in self._map_keys.items():
            if name in results:
                rows = np.atleast_2d(results[name]).tolist()
                results[name] = [dict(sorted(zip(keys, row, strict=True))) for row in rows]
        return [results[name] for name in output_names or self._output_names]


def _run_bound(
    session: Session,
    inputs: Mapping[str, Any],
    wanted: list[str] | None,
    keeps_on_device: bool,
    buffers: Mapping[str, Any],
    run_options: RunOptions | None,
) -> dict[str, Any]:
    try:
        for name, buffer in buffers.items():
            session.bind_output(name, buffer)
        with nullcontext() if run_options is None else run_options._watching(session):
            return session.run(inputs, wanted, keep_on_device=keeps_on_device)
    finally:
        for name in buffers:
            session.bind_output(name, None)


def _save_copy(model: str | bytes | os.PathLike[str], path: Path) -> None:
    """tickgraph optimises while it runs, so the model itself is what a later session should load."""
    if isinstance(model, bytes):
        path.write_bytes(model)
    elif not path.exists() or not path.samefile(model):
        shutil.copyfile(model, path)
