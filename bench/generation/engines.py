"""The engines of the group `generation`. Each makes a request's greedy tokens, in a worker's process."""

import json
import sys
from pathlib import Path
from typing import Any

import numpy as np
from decoding.names import is_growing, present_of
from quantized import worker
from quantized.worker import Open, Run

Arrays = dict[str, Any]


def import_tickgraph() -> Open:
    import tickgraph

    def open_model(folder: str, threads: int, request: Arrays) -> Run:
        session = tickgraph.Session(folder, threads=threads)
        return lambda: session.run(request)["tokens"][0]

    return open_model


def import_genai() -> Open:
    import onnxruntime_genai as genai

    def open_model(folder: str, threads: int, request: Arrays) -> Run:
        config = genai.Config(folder)
        if threads:
            session_options = {"session_options": {"intra_op_num_threads": threads}}
            config.overlay(json.dumps({"model": {"decoder": session_options}}))
        model = genai.Model(config)
        prompt = request["prompt"][0]

        def run() -> Any:
            options = genai.GeneratorParams(model)
            length = len(prompt) + int(request["max_new_tokens"])
            options.set_search_options(do_sample=False, max_length=length)
            generator = genai.Generator(model, options)
            generator.append_tokens(prompt.astype(np.int32))
            while not generator.is_done():
                generator.generate_next_token()
            return generator.get_sequence(0)[len(prompt) :]

        return run

    return open_model


def empty_caches(decoder: Any) -> Arrays:
    return {
        port.name: np.zeros((1, port.shape[1], 0, port.shape[3]), np.float32)
        for port in decoder.get_inputs()
        if port.name.startswith("past_key_values")
    }


def import_onnxruntime() -> Open:
    import onnxruntime

    def open_model(folder: str, threads: int, request: Arrays) -> Run:
        """Whisper, with a loop that does the least that gives the same tokens."""
        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads = threads
        options.log_severity_level = 3
        encoder, decoder = (
            onnxruntime.InferenceSession(Path(folder, file), options)
            for file in ("encoder_model.onnx", "decoder_model_merged.onnx")
        )
        config = json.loads(Path(folder, "generation_config.json").read_bytes())
        never, not_first = np.array(config["suppress_tokens"]), np.array(config["begin_suppress_tokens"])
        empty = empty_caches(decoder)

        def run() -> Any:
            (states,) = encoder.run(None, {"input_features": request["input_features"]})
            inputs = empty | {"encoder_hidden_states": states, "input_ids": request["prompt"]}
            tokens: list[int] = []
            while len(tokens) < request["max_new_tokens"] and tokens[-1:] != [config["eos_token_id"]]:
                changing = [name for name in empty if is_growing(name) or not tokens]
                inputs["use_cache_branch"] = np.array([bool(tokens)])
                logits, *caches = decoder.run(["logits", *map(present_of, changing)], inputs)
                scores = logits[0, -1]
                scores[never if tokens else np.append(never, not_first)] = -np.inf
                tokens.append(scores.argmax())
                inputs |= dict(zip(changing, caches, strict=True), input_ids=np.array([tokens[-1:]]))
            return tokens

        return run

    return open_model


def import_ctranslate2(compute_type: str) -> Open:
    # It imports these for its converters if it can, which would count as its memory.
    sys.modules["torch"] = sys.modules["transformers"] = None  # type: ignore[assignment]
    import ctranslate2

    def open_model(folder: str, threads: int, request: Arrays) -> Run:
        model = ctranslate2.models.Whisper(folder, compute_type=compute_type, intra_threads=threads)
        features = ctranslate2.StorageView.from_array(request["input_features"])
        return lambda: model.generate(features, request["prompt"].tolist(), beam_size=1)[0].sequences_ids[0]

    return open_model


ENGINES = {
    "tickgraph": import_tickgraph,
    "onnxruntime-genai": import_genai,
    "onnxruntime": import_onnxruntime,
    "ctranslate2 float32": lambda: import_ctranslate2("float32"),
    "ctranslate2 int8": lambda: import_ctranslate2("int8"),
}

if __name__ == "__main__":
    worker.serve(ENGINES, *sys.argv[1:])
