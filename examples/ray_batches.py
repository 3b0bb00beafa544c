"""Scores chunks of noise with Silero VAD on Ray's workers, and prints their merged profile.

usage: ray_batches.py MODEL. It joins the cluster at RAY_ADDRESS, or starts one.
"""

import sys

import numpy as np
import ray
import tickgraph.ray

BATCH = 32

chunks = np.random.default_rng(0).normal(0, 0.001, (256, 576)).astype(np.float32)
profiles = tickgraph.ray.Profiles()
scored = ray.data.from_items([{"input": chunk} for chunk in chunks], override_num_blocks=4).map_batches(
    tickgraph.ray.Predictor,
    fn_constructor_args=(tickgraph.Model(sys.argv[1]), profiles),
    fn_constructor_kwargs={
        "fixed_inputs": {"sr": 16000, "state": np.zeros((2, BATCH, 128), np.float32)},
        "outputs": ["output"],
    },
    batch_size=BATCH,
    compute=ray.data.ActorPoolStrategy(size=2),
)
rows = scored.take_all()
print(f"{sum(row['output'].item() > 0.5 for row in rows)} of {len(rows)} chunks hold speech")
print(profiles.merged())
