"""Batch inference with Ray Data. It needs `ray[data]`.

profiles = tickgraph.ray.Profiles()
predictor = tickgraph.ray.Predictor
rows = dataset.map_batches(predictor, fn_constructor_args=(tickgraph.Model(path), profiles)).take_all()
print(profiles.merged())
"""

import functools
import uuid
from collections.abc import Mapping, Sequence
from typing import Any, cast

import numpy as np
import ray
from numpy.typing import NDArray

from .errors import InvalidArgumentError
from .model import Model, ModelSource
from .profile import Profile
from .session import Session


class _LatestProfiles:
    def __init__(self) -> None:
        self._by_worker: dict[uuid.UUID, Profile] = {}

    def put(self, worker: uuid.UUID, profile: Profile) -> None:
        self._by_worker[worker] = profile

    def merged(self) -> Profile | None:
        return functools.reduce(Profile.merged, self._by_worker.values()) if self._by_worker else None


class Profiles:
    """Gathers the profiles of the predictors that are given it, which must all run one model.

    It has every batch that a predictor finished, also of one that died later. A batch that Ray repeats counts
    each time that it ran.
    """

    def __init__(self) -> None:
        self._actor: Any = ray.remote(num_cpus=0)(_LatestProfiles).remote()

    def merged(self) -> Profile | None:
        """None before the first batch."""
        return cast(Profile | None, ray.get(self._actor.merged.remote()))


class Predictor:
    """A class for `Dataset.map_batches`: each actor has one session, and runs it once for each batch.

    Columns go to the inputs of their names, and `fixed_inputs` to every run. The result has the batch's
    columns and one for each of `outputs`, by default the model's. `options` are Session's; the device is CUDA
    if Ray gave the actor a GPU.
    """

    def __init__(
        self,
        model: Model | ModelSource,
        profiles: Profiles | None = None,
        *,
        fixed_inputs: Mapping[str, Any] | None = None,
        outputs: Sequence[str] | None = None,
        **options: Any,
    ) -> None:
        defaults: dict[str, Any] = {
            "device": "cuda" if ray.get_gpu_ids() else "cpu",
            "profile": bool(profiles),
        }
        self.session = Session(model, **defaults | options)
        self._profiles = profiles
        self._fixed_inputs = dict(fixed_inputs or {})
        self._outputs = outputs
        self._worker = uuid.uuid4()

    def __call__(self, batch: Mapping[str, NDArray[Any]]) -> dict[str, NDArray[Any]]:
        columns = {port.name: batch[port.name] for port in self.session.inputs if port.name in batch}
        results = self.session.run(columns | self._fixed_inputs, self._outputs)
        rows = len(next(iter(batch.values())))
        for name, result in results.items():
            if not isinstance(result, np.ndarray) or result.shape[:1] != (rows,):
                raise InvalidArgumentError(
                    f"output '{name}' lacks the batch's {rows} rows: choose other outputs="
                )
        if self._profiles:
            # Waiting means that a profile asked for after the last row is complete.
            ray.get(self._profiles._actor.put.remote(self._worker, self.session.profile()))
        return {**batch, **results}
