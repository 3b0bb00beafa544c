"""Runs in the exporters' environment, and prints the new tokens that transformers generates, as JSON.

    transformers_peer.py MODEL REQUESTS.npy [ARCHITECTURE]

With ARCHITECTURE, it first makes a small seeded model of that kind, and exports it into the folder MODEL.
"""

import contextlib
import json
import sys

import numpy as np
import torch
import transformers

SMALL = {"vocab_size": 96, "bos_token_id": 1, "eos_token_id": 2, "pad_token_id": 0, "initializer_range": 0.3}
DECODER = {"hidden_size": 32, "num_hidden_layers": 2, "num_attention_heads": 4, "max_position_embeddings": 64}
GROUPED = DECODER | {"intermediate_size": 48, "num_key_value_heads": 2}
BOTH = {
    "d_model": 32,
    "max_position_embeddings": 64,
    "init_std": 0.3,
    "decoder_start_token_id": 1,
    **{f"{side}_layers": 2 for side in ("encoder", "decoder")},
    **{f"{side}_attention_heads": 4 for side in ("encoder", "decoder")},
    **{f"{side}_ffn_dim": 48 for side in ("encoder", "decoder")},
}
# The sizes of each, and what its generation_config.json says.
ARCHITECTURES = {
    "bart": (BOTH, {"num_beams": 3, "no_repeat_ngram_size": 2, "min_length": 6, "forced_bos_token_id": 5}),
    "bloom": (DECODER, {}),
    "falcon": (DECODER, {}),
    "gemma": (GROUPED | {"head_dim": 16}, {}),
    "gpt_bigcode": (DECODER, {}),
    "gpt_neox": (DECODER | {"intermediate_size": 48}, {"min_new_tokens": 9, "no_repeat_ngram_size": 3}),
    "gptj": (
        DECODER | {"rotary_dim": 4},
        {"suppress_tokens": [3, 4, 5], "begin_suppress_tokens": [*range(50)]},
    ),
    "marian": (BOTH, {"num_beams": 2, "bad_words_ids": [[7]], "renormalize_logits": True}),
    "mistral": (GROUPED | {"sliding_window": 8}, {}),
    "mt5": ({"d_model": 32, "d_kv": 8, "d_ff": 48, "num_layers": 2, "decoder_start_token_id": 0}, {}),
    "opt": (DECODER | {"ffn_dim": 48, "word_embed_proj_dim": 32, "init_std": 0.3}, {}),
    # Optimum cannot export it with grouped heads.
    "phi": (DECODER | {"intermediate_size": 48}, {"num_beams": 2, "early_stopping": True}),
    "qwen2": (GROUPED, {"repetition_penalty": 1.2, "eos_token_id": [2, 9, 11]}),
    "qwen3": (GROUPED | {"head_dim": 8}, {"num_beams": 2, "early_stopping": "never"}),
}


def model_class(config):
    if config.model_type == "whisper":
        return transformers.AutoModelForSpeechSeq2Seq
    return (
        transformers.AutoModelForSeq2SeqLM if config.is_encoder_decoder else transformers.AutoModelForCausalLM
    )


def export_seeded(architecture, folder):
    from optimum.exporters.onnx import onnx_export_from_model

    sizes, generation = ARCHITECTURES[architecture]
    config = transformers.AutoConfig.for_model(architecture, **SMALL, **sizes)
    torch.manual_seed(0)
    model = model_class(config).from_config(config).eval()
    model.generation_config.update(**generation)
    model.save_pretrained(folder)
    task = "text2text-generation-with-past" if config.is_encoder_decoder else "text-generation-with-past"
    onnx_export_from_model(model, folder, task=task, opset=17, do_validation=False)


def generate(model, request):
    """The request has the inputs of tickgraph's graph."""
    options = {name: torch.tensor(value) if np.ndim(value) > 1 else value for name, value in request.items()}
    prompt = options.pop("prompt")
    if "stop_tokens" in options:
        options["eos_token_id"] = options.pop("stop_tokens")
    if model.config.is_encoder_decoder:
        options["decoder_input_ids"] = prompt
    else:
        options |= {
            "input_ids": prompt,
            "attention_mask": options.pop("prompt_mask", torch.ones_like(prompt)),
        }
    if model.config.model_type == "whisper":
        # Its own generate leaves the prompt and the stop token out of a plain result.
        if prompt.shape[1] == 1:
            del options["decoder_input_ids"]
            options["max_new_tokens"] -= 3
        options["force_unique_generate_call"] = True
    sequences = model.generate(**options, do_sample=False, return_dict_in_generate=True)["sequences"]
    tokens = sequences[:, prompt.shape[1] :].numpy()
    if model.generation_config.pad_token_id == 0:
        # Beam search takes that for no padding token, and fills up with a stop token instead.
        is_stop = np.isin(tokens, options.get("eos_token_id", model.generation_config.eos_token_id))
        tokens[np.cumsum(is_stop, axis=1) > is_stop] = 0
    return tokens.tolist()


def main(source, requests, architecture=None):
    with contextlib.redirect_stdout(sys.stderr):
        if architecture:
            export_seeded(architecture, source)
        model = model_class(transformers.AutoConfig.from_pretrained(source)).from_pretrained(source)
        tokens = [generate(model.float().eval(), request) for request in np.load(requests, allow_pickle=True)]
    print(json.dumps(tokens))


if __name__ == "__main__":
    main(*sys.argv[1:])
