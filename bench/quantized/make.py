"""Installs the peers of `quantized` and `generation`, and makes those groups' models with their tools.

    ./dev exec python bench/quantized/make.py [NAME...]

It moves into the exporters' environment, which tools/fetch_models.py describes.
"""

import shutil
import subprocess
import sys
import tempfile
from collections.abc import Callable
from functools import partial
from pathlib import Path

import numpy as np

sys.path.insert(0, str(Path(__file__).resolve().parents[2] / "tools"))
import fetch_models

KOKORO = "onnx-community/Kokoro-82M-v1.0-ONNX"


def fetch_kokoro(file: str, target: Path) -> None:
    """The export takes a phase as plus or minus pi by whether an imaginary part is above zero. In two
    bins that part is only rounding noise, whose sign depends on the engine. So noise counts as zero here,
    and zero gives plus pi, as in PyTorch.
    """
    import onnx

    with tempfile.TemporaryDirectory(dir=fetch_models.MODELS) as folder:
        fetch_models.produce(fetch_models.Source(KOKORO, file), Path(folder))
        model = onnx.load(Path(folder) / file)
    (test,) = (node for node in model.graph.node if node.name == "/decoder/decoder/generator/Greater")
    test.input[1] = "below_noise"
    model.graph.initializer.append(onnx.numpy_helper.from_array(np.array(-1e-5, np.float32), "below_noise"))
    onnx.save(model, target)


def narrow_decoder(target: Path) -> None:
    import onnx
    from onnxruntime.transformers import float16

    model = float16.convert_float_to_float16(onnx.load(make("smollm2_gqa")), disable_shape_infer=True)
    onnx.save(model, target, save_as_external_data=True, location="model.onnx.data")


def quantize_whisper(target: Path) -> None:
    from onnxruntime import quantization

    quantization.quantize_dynamic(make("whisper_encoder"), target, op_types_to_quantize=["MatMul"])


class Pictures:
    """Noise to calibrate on, as the benchmark's input is."""

    def __init__(self) -> None:
        self.pictures = iter(np.random.default_rng(1).normal(0, 1, (4, 1, 3, 224, 224)).astype(np.float32))

    def get_next(self) -> dict[str, np.ndarray] | None:
        return next(({"pixel_values": picture} for picture in self.pictures), None)


def quantize_resnet(target: Path) -> None:
    from onnxruntime import quantization

    # Unsigned activations and signed weights are what ONNX Runtime is quickest with on x86-64.
    quantization.quantize_static(
        make("resnet50"), target, Pictures(), per_channel=True, activation_type=quantization.QuantType.QUInt8
    )


def quantize_folder(name: str, target: Path) -> None:
    from onnxruntime import quantization

    source = make(name).parent
    for file in source.glob("*.json"):
        shutil.copy(file, target.parent)
    for part in ("encoder_model.onnx", "decoder_model_merged.onnx"):
        quantization.quantize_dynamic(
            source / part,
            target.with_name(part),
            op_types_to_quantize=["MatMul"],
            extra_options={"EnableSubgraph": True, "MatMulConstBOnly": True},
        )


def install(*packages: str) -> None:
    subprocess.run([sys.executable, "-m", "pip", "install", "--quiet", *packages], check=True)


def convert_for_ctranslate2(name: str, target: Path) -> None:
    install("ctranslate2")
    from ctranslate2.converters import TransformersConverter

    TransformersConverter(fetch_models.SOURCES[name].repository).convert(target.parent, force=True)


def convert_for_llama_cpp(target: Path) -> None:
    """Compiles llama.cpp for this processor, which takes some minutes. Ready builds are far slower."""
    install("gguf", "llama-cpp-python")
    import gguf_export

    gguf_export.write(fetch_models.SMOLLM2, target.with_suffix(".gguf"))


WHISPERS = ("whisper_tiny", "whisper_base")
RECIPES: dict[str, Callable[[Path], None]] = {
    "smollm2_float16": narrow_decoder,
    "whisper_encoder_int8": quantize_whisper,
    "resnet50_qdq": quantize_resnet,
    "kokoro": partial(fetch_kokoro, "onnx/model.onnx"),
    "kokoro_int8": partial(fetch_kokoro, "onnx/model_quantized.onnx"),
    "smollm2_gguf": convert_for_llama_cpp,
    **{f"{name}_int8": partial(quantize_folder, name) for name in WHISPERS},
    **{f"{name}_ctranslate2": partial(convert_for_ctranslate2, name) for name in WHISPERS},
}


def make(name: str) -> Path:
    if name not in RECIPES:
        return fetch_models.fetch(name)
    target = fetch_models.MODELS / name / "model.onnx"
    if not target.parent.exists():
        # A folder appears only once it is whole.
        with tempfile.TemporaryDirectory(dir=fetch_models.MODELS) as scratch:
            folder = Path(scratch, name)
            folder.mkdir()
            RECIPES[name](folder / target.name)
            folder.replace(target.parent)
    return target


if __name__ == "__main__":
    python = fetch_models.tool("optimum-cli", fetch_models.EXPORT_PACKAGES).with_name("python")
    if Path(sys.prefix) != fetch_models.ENVIRONMENT:
        sys.exit(subprocess.call([python, "-B", *sys.argv]))
    for wanted in sys.argv[1:] or ["minilm", "minilm_int8", "smollm2_int4", *RECIPES]:
        print(make(wanted), flush=True)
