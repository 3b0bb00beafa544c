"""Installs the newest onnx from PyPI into FOLDER/packages, and writes its test cases to FOLDER/cases.

conda-forge's onnx is older. It stays in the environment, for its protobuf library and for the models from
PyTorch that later versions no longer ship. `./dev` runs this when it sets up the environment.
"""

import json
import os
import shutil
import subprocess
import sys
import warnings
from pathlib import Path
from typing import Any

REQUIREMENTS = ("onnx==1.24.0",)
DATA = "onnx/backend/test/data"


def serialized(value: Any, declaration: Any) -> bytes:
    from onnx import TensorProto, numpy_helper

    kind = declaration.type.WhichOneof("value")
    converters: dict[str, Any] = {
        "tensor_type": numpy_helper.from_array,
        "sequence_type": numpy_helper.from_list,
        "optional_type": numpy_helper.from_optional,
    }
    proto = value if isinstance(value, TensorProto) else converters[kind](value, declaration.name)
    return bytes(proto.SerializeToString())


def write_node_cases(root: Path) -> None:
    """The package holds them only as the code that makes them."""
    from onnx.backend.test.loader import load_model_tests

    warnings.simplefilter("ignore")
    for case in load_model_tests(kind="node"):
        assert case.model is not None and case.data_sets is not None
        (root / case.name).mkdir(parents=True)
        (root / case.name / "model.onnx").write_bytes(case.model.SerializeToString())
        (root / case.name / "data.json").write_text(json.dumps({"rtol": case.rtol, "atol": case.atol}))
        for number, (inputs, outputs) in enumerate(case.data_sets):
            folder = root / case.name / f"test_data_set_{number}"
            folder.mkdir()
            graph = case.model.graph
            for role, values, declared in (("input", inputs, graph.input), ("output", outputs, graph.output)):
                for index, value in enumerate(values):
                    (folder / f"{role}_{index}.pb").write_bytes(serialized(value, declared[index]))


def main() -> None:
    target = Path(sys.argv[1])
    folder = target.with_name(f"{target.name}.{os.getpid()}")
    packages = folder / "packages"
    pip = [sys.executable, "-m", "pip", "install", "--quiet", "--root-user-action=ignore", "--no-deps"]
    subprocess.run([*pip, "--target", str(packages), *REQUIREMENTS], check=True)

    older = next(path for entry in sys.path if (path := Path(entry) / DATA).is_dir())
    for suite in ("pytorch-converted", "pytorch-operator"):
        shutil.copytree(older / suite, folder / "cases" / suite)
    shutil.copytree(packages / DATA / "simple", folder / "cases/simple")
    sys.path.insert(0, str(packages))
    write_node_cases(folder / "cases/node")
    shutil.rmtree(target, ignore_errors=True)
    folder.rename(target)


if __name__ == "__main__":
    main()
