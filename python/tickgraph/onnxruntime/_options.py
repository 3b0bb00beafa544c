"""SessionOptions, RunOptions and their enumerations."""

import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from enum import IntEnum
from typing import Any, NoReturn

from .. import CancelledError, Session
from ._errors import not_implemented

# The entries that change a result or promise a file, and the values at which they do neither.
_NEUTRAL_ENTRIES = {
    "ep.context_enable": "0",
    "optimization.enable_cast_chain_elimination": "0",
    "optimization.enable_gelu_approximation": "0",
    "session.enable_quant_qdq_cleanup": "0",
    "session.load_model_format": "ONNX",
    "session.model_external_initializers_file_folder_path": "",
    "session.save_model_format": "ONNX",
}
_CANCEL_INTERVAL_SECONDS = 0.001


class GraphOptimizationLevel(IntEnum):
    ORT_DISABLE_ALL = 0
    ORT_ENABLE_BASIC = 1
    ORT_ENABLE_EXTENDED = 2
    ORT_ENABLE_LAYOUT = 3
    ORT_ENABLE_ALL = 99


class ExecutionMode(IntEnum):
    ORT_SEQUENTIAL = 0
    ORT_PARALLEL = 1


class ExecutionOrder(IntEnum):
    DEFAULT = 0
    PRIORITY_BASED = 1
    MEMORY_EFFICIENT = 2


class OrtAllocatorType(IntEnum):
    INVALID = -1
    ORT_DEVICE_ALLOCATOR = 0
    ORT_ARENA_ALLOCATOR = 1


class OrtMemType(IntEnum):
    CPU_INPUT = -2
    CPU_OUTPUT = -1
    CPU = -1
    DEFAULT = 0


@dataclass(frozen=True)
class OrtMemoryInfo:
    name: str
    allocator_type: OrtAllocatorType
    device_id: int
    mem_type: OrtMemType


class OrtArenaCfg:
    """It only tunes ONNX Runtime."""

    def __init__(self, *_settings: object) -> None: ...


def _refused(name: str) -> Any:
    def refuse(_self: object, *_arguments: object, **_keywords: object) -> NoReturn:
        raise not_implemented(name)

    return refuse


@dataclass(slots=True, eq=False)
class SessionOptions:
    intra_op_num_threads: int = 0
    enable_profiling: bool = False
    profile_file_prefix: str = "onnxruntime_profile_"
    optimized_model_filepath: str = ""
    # The rest only tune ONNX Runtime.
    enable_cpu_mem_arena: bool = True
    enable_mem_pattern: bool = True
    enable_mem_reuse: bool = True
    execution_mode: ExecutionMode = ExecutionMode.ORT_SEQUENTIAL
    execution_order: ExecutionOrder = ExecutionOrder.DEFAULT
    graph_optimization_level: GraphOptimizationLevel = GraphOptimizationLevel.ORT_ENABLE_ALL
    inter_op_num_threads: int = 0
    log_severity_level: int = -1
    log_verbosity_level: int = 0
    logid: str = ""
    use_deterministic_compute: bool = False
    use_per_session_threads: bool = True
    _entries: dict[str, str] = field(default_factory=dict)
    _sizes: dict[str, int] = field(default_factory=dict)
    _providers: list[tuple[str, dict[str, str]]] = field(default_factory=list)

    def add_session_config_entry(self, key: str, value: str) -> None:
        if _NEUTRAL_ENTRIES.get(key, value) != value:
            raise not_implemented(f"the session option {key} = {value}")
        self._entries[key] = value

    def get_session_config_entry(self, key: str) -> str:
        if key not in self._entries:
            raise RuntimeError(f"these SessionOptions have no entry {key}")
        return self._entries[key]

    def add_free_dimension_override_by_name(self, name: str, size: int) -> None:
        self._sizes[name] = size

    def add_free_dimension_override_by_denotation(self, denotation: str, size: int) -> None:
        """It only tunes ONNX Runtime."""

    def add_provider(self, name: str, options: dict[str, str]) -> None:
        self._providers.append((name, options))

    def has_providers(self) -> bool:
        return bool(self._providers)

    add_initializer = _refused("add_initializer")
    add_external_initializers = _refused("add_external_initializers")
    add_external_initializers_from_files_in_memory = _refused(
        "add_external_initializers_from_files_in_memory"
    )
    register_custom_ops_library = _refused("register_custom_ops_library")


class RunOptions:
    """Only `terminate` has an effect. While it is true, runs with these options fail, even if under way."""

    def __init__(self) -> None:
        self.log_severity_level = -1
        self.log_verbosity_level = 0
        self.logid = ""
        self.only_execute_path_to_fetches = False
        self._entries: dict[str, str] = {}
        self._terminate = False
        self._running: set[Session] = set()
        self._lock = threading.Lock()

    def add_run_config_entry(self, key: str, value: str) -> None:
        self._entries[key] = value

    def get_run_config_entry(self, key: str) -> str:
        if key not in self._entries:
            raise RuntimeError(f"these RunOptions have no entry {key}")
        return self._entries[key]

    add_active_adapter = _refused("add_active_adapter")

    @property
    def terminate(self) -> bool:
        return self._terminate

    @terminate.setter
    def terminate(self, on: bool) -> None:
        self._terminate = bool(on)
        if on:
            threading.Thread(target=self._cancel_runs, daemon=True).start()

    def _cancel_runs(self) -> None:
        # A cancel that comes just before a run begins is lost, so it is repeated.
        while self._terminate and self._running:
            with self._lock:
                for session in self._running:
                    session.cancel()
            time.sleep(_CANCEL_INTERVAL_SECONDS)

    @contextmanager
    def _watching(self, session: Session) -> Iterator[None]:
        with self._lock:
            self._running.add(session)
        try:
            if self._terminate:
                raise CancelledError("the run's terminate flag is set")
            yield
        finally:
            with self._lock:
                self._running.remove(session)
