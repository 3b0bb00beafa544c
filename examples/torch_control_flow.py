"""Exports PyTorch's cond, while_loop and scan as If, Loop and Scan, and runs them.

It needs torch 2.13 and onnxscript.
"""

import tickgraph
import torch
from torch._higher_order_ops import scan


class Shrink(torch.nn.Module):
    """Halves the rows until they are small, flips them if their sum is negative, and gives running sums."""

    def forward(self, rows: torch.Tensor) -> torch.Tensor:
        (rows,) = torch.while_loop(lambda x: x.abs().max() > 1, lambda x: (x / 2,), (rows,))
        rows = torch.cond(rows.sum() < 0, lambda x: -x, lambda x: x.clone(), (rows,))
        _, sums = scan(lambda total, row: (total + row, total + row), torch.zeros_like(rows[0]), rows)
        return sums


module = Shrink().eval()
program = torch.onnx.export(module, (torch.ones(5, 3),), output_names=["sums"], dynamo=True, verbose=False)
session = tickgraph.Session(program.model_proto)

rows = -torch.arange(15.0).reshape(5, 3)
torch.testing.assert_close(torch.from_numpy(session.run({"rows": rows})["sums"]), module(rows))
for state in session.node_states():
    if state.trips is not None:
        print(f"{state.op} made {state.trips} trips")
    elif state.branch is not None:
        print(f"{state.op} took branch {state.branch}")
