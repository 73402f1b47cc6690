"""Downloads a SmolLM2 model and writes it as 8-bit GGUF: convert.py REPOSITORY FILE."""

import json
import sys
from pathlib import Path

import gguf
import numpy as np
from huggingface_hub import snapshot_download


def tensors(path):
    """Yields each tensor of a safetensors file of bfloat16, as float32."""
    data = np.memmap(path, mode="r")
    start = 8 + int.from_bytes(data[:8].tobytes(), "little")
    index = json.loads(data[8:start].tobytes())
    index.pop("__metadata__", None)
    for name, entry in index.items():
        if entry["dtype"] != "BF16":
            sys.exit(f"{name} is {entry['dtype']}; only BF16 is read")
        first, last = entry["data_offsets"]
        halves = np.asarray(data[start + first : start + last]).view(np.uint16)
        yield name, (halves.astype(np.uint32) << 16).view(np.float32).reshape(entry["shape"])


def describe(out, folder, config):
    out.add_block_count(config["num_hidden_layers"])
    out.add_context_length(config["max_position_embeddings"])
    out.add_embedding_length(config["hidden_size"])
    out.add_feed_forward_length(config["intermediate_size"])
    out.add_head_count(config["num_attention_heads"])
    out.add_head_count_kv(config["num_key_value_heads"])
    out.add_rope_freq_base(config["rope_theta"])
    out.add_layer_norm_rms_eps(config["rms_norm_eps"])

    tokenizer = json.loads((folder / "tokenizer.json").read_bytes())
    ids = tokenizer["model"]["vocab"]
    tokens = sorted(ids, key=ids.get)
    special = {token["content"] for token in tokenizer["added_tokens"]}
    out.add_tokenizer_model("gpt2")
    out.add_tokenizer_pre("smollm")
    out.add_token_list(tokens)
    out.add_token_types([gguf.TokenType.CONTROL if t in special else gguf.TokenType.NORMAL for t in tokens])
    gguf.SpecialVocab(folder, load_merges=True).add_to_gguf(out)


def main(repository, target):
    wanted = ["config.json", "tokenizer.json", "tokenizer_config.json", "model.safetensors"]
    folder = Path(snapshot_download(repository, allow_patterns=wanted))
    config = json.loads((folder / "config.json").read_bytes())
    out = gguf.GGUFWriter(target, "llama")
    describe(out, folder, config)
    names = gguf.get_tensor_name_map(gguf.MODEL_ARCH.LLAMA, config["num_hidden_layers"])
    head, q8 = config["hidden_size"] // config["num_attention_heads"], gguf.GGMLQuantizationType.Q8_0
    for source, weights in tensors(folder / "model.safetensors"):
        name = names.get_name(source, try_suffixes=[".weight"])
        if source.endswith(("q_proj.weight", "k_proj.weight")):
            # llama.cpp rotates neighbours, where transformers rotates a head's two halves.
            weights = weights.reshape(-1, 2, head // 2, weights.shape[1]).swapaxes(1, 2).reshape(weights.shape)
        if weights.ndim == 1:
            out.add_tensor(name, weights)
        else:
            out.add_tensor(name, gguf.quantize(weights, q8), raw_dtype=q8)
    out.write_header_to_file()
    out.write_kv_data_to_file()
    out.write_tensors_to_file()
    out.close()


if __name__ == "__main__":
    main(*sys.argv[1:])
