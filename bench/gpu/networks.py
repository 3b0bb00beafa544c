"""ResNet-50 and MiniLM-L6's architecture in PyTorch, with seeded random weights.

    python bench/gpu/networks.py FOLDER NAME

exports one as ONNX, into a folder in ONNX's test layout for each batch size.
"""

import sys
from pathlib import Path

import onnx
import torch
from onnx import numpy_helper
from torch import Tensor, nn
from torch.nn import functional

BATCHES = (1, 32)
TOKENS = 128
# Their first runs show what a new sequence length costs.
OTHER_LENGTHS = (17, 40, 77, 101, 150, 222)
WIDTH, HEADS, LAYERS, VOCABULARY = 384, 12, 6, 30522


class EncoderLayer(nn.Module):
    def __init__(self, width: int = WIDTH) -> None:
        super().__init__()
        self.query, self.key, self.value, self.mix = (nn.Linear(width, width) for _ in range(4))
        self.up, self.down = nn.Linear(width, 4 * width), nn.Linear(4 * width, width)
        self.first_norm, self.second_norm = nn.LayerNorm(width), nn.LayerNorm(width)

    def forward(self, x: Tensor, mask: Tensor | None) -> Tensor:
        batch, tokens, _ = x.shape
        width = self.mix.in_features
        heads = (
            project(x).view(batch, tokens, HEADS, width // HEADS).transpose(1, 2)
            for project in (self.query, self.key, self.value)
        )
        mixed = functional.scaled_dot_product_attention(
            *heads, attn_mask=mask, scale=(width // HEADS) ** -0.5
        )
        x = self.first_norm(x + self.mix(mixed.transpose(1, 2).reshape(batch, tokens, width)))
        return self.second_norm(x + self.down(functional.gelu(self.up(x))))


class MiniLm(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.words, self.places = nn.Embedding(VOCABULARY, WIDTH), nn.Embedding(512, WIDTH)
        self.norm = nn.LayerNorm(WIDTH)
        self.layers = nn.ModuleList(EncoderLayer() for _ in range(LAYERS))

    def forward(self, tokens: Tensor, attended: Tensor) -> Tensor:
        x = self.norm(self.words(tokens) + self.places.weight[: tokens.shape[1]])
        mask = (1 - attended[:, None, None, :].to(x.dtype)) * -1e4
        for layer in self.layers:
            x = layer(x, mask)
        return x


def make(name: str) -> nn.Module:
    torch.manual_seed(0)
    if name == "minilm":
        return MiniLm().eval().requires_grad_(False)
    from torch.fx.experimental.optimization import fuse
    from torchvision.models import resnet50

    return fuse(resnet50().eval()).requires_grad_(False)


def inputs_of(name: str, batch: int, tokens: int = TOKENS) -> tuple[Tensor, ...]:
    torch.manual_seed(1)
    if name == "minilm":
        return torch.randint(VOCABULARY, (batch, tokens)), (torch.rand(batch, tokens) < 0.9).long()
    return (torch.randn(batch, 3, 224, 224),)


def save_data_set(
    folder: Path, names: list[str], inputs: tuple[Tensor, ...], outputs: tuple[Tensor, ...] = ()
) -> None:
    folder.mkdir(parents=True, exist_ok=True)
    for prefix, tensors in (("input", inputs), ("output", outputs)):
        for i, tensor in enumerate(tensors):
            port = names[i] if prefix == "input" else "result"
            onnx.save_tensor(numpy_helper.from_array(tensor.numpy(), port), folder / f"{prefix}_{i}.pb")


def export(folder: Path, name: str) -> None:
    network = make(name)
    model = folder.resolve() / f"{name}.onnx"
    names = ["tokens", "attended"] if name == "minilm" else ["image"]
    axes = {0: "batch", 1: "tokens"} if name == "minilm" else {0: "batch"}
    options = {"input_names": names, "dynamic_axes": dict.fromkeys(names, axes), "opset_version": 17}
    folder.mkdir(parents=True, exist_ok=True)
    torch.onnx.export(network, inputs_of(name, 1), model, output_names=["result"], dynamo=False, **options)
    for batch in BATCHES:
        case = folder / f"{name}_{batch}"
        inputs = inputs_of(name, batch)
        save_data_set(case / "test_data_set_0", names, inputs, (network(*inputs),))
        (case / "model.onnx").hardlink_to(model)
    for number, tokens in enumerate(OTHER_LENGTHS if name == "minilm" else (), 1):
        save_data_set(folder / f"{name}_1" / f"test_data_set_{number}", names, inputs_of(name, 1, tokens))


if __name__ == "__main__":
    export(Path(sys.argv[1]), sys.argv[2])
