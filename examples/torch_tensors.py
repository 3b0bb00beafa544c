"""Passes PyTorch's tensors in and out with no copy, on the GPU if there is one.

usage: torch_tensors.py FILE.tg, with the file that branch_and_loop saves
"""

import sys

import tickgraph
import torch

device = "cuda" if torch.cuda.is_available() else "cpu"
session = tickgraph.Session(sys.argv[1], device)
path = torch.from_dlpack(session.run({"start": torch.tensor(27, device=device)})["path"])
print(f"{len(path)} steps, the highest to {path.max()}, on {path.device}")
