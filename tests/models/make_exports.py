"""Writes exports/: a tiny random model from each real exporter, and what its own runtime generates.

Both are architectures that Tercet does not build. Each exporter needs an environment of its own:

    pip install onnxruntime-genai onnx onnx-ir transformers torch    # for genai
    pip install 'optimum-onnx[onnxruntime]'                          # for optimum
    python -m tests.models.make_exports genai|optimum
"""

import json
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

import torch
import transformers

from tests.tiny_tokenizer import EOS_ID, write_tokenizer

PROMPTS = [[(position * 29 + size) % 256 for position in range(size)] for size in (3, 21, 150)]
NEW_TOKENS = 24
SIZES = {
    "vocab_size": 280,
    "hidden_size": 32,
    "intermediate_size": 32,
    "num_hidden_layers": 2,
    "num_attention_heads": 2,
    "max_position_embeddings": 512,
    "initializer_range": 0.3,
    "tie_word_embeddings": False,
    "bos_token_id": EOS_ID,
    "eos_token_id": EOS_ID,
    "pad_token_id": EOS_ID,
}


def save_checkpoint(config, folder):
    torch.manual_seed(0)
    transformers.AutoModelForCausalLM.from_config(config).save_pretrained(folder)
    write_tokenizer(folder, config.vocab_size)


def genai(checkpoint, export):
    import onnxruntime_genai as og

    config = transformers.GemmaConfig(head_dim=16, num_key_value_heads=1, **SIZES)
    save_checkpoint(config, checkpoint)
    builder = [sys.executable, "-m", "onnxruntime_genai.models.builder", "-p", "fp32", "-e", "cpu"]
    subprocess.run([*builder, "-i", checkpoint, "-o", export, "-c", checkpoint], check=True)
    model = og.Model(str(export))
    for prompt in PROMPTS:
        settings = og.GeneratorParams(model)
        settings.set_search_options(max_length=len(prompt) + NEW_TOKENS)
        generator = og.Generator(model, settings)
        generator.append_tokens(prompt)
        while not generator.is_done():
            generator.generate_next_token()
        yield generator.get_sequence(0).tolist()[len(prompt) :]


def optimum(checkpoint, export):
    from optimum.exporters.onnx import main_export
    from optimum.onnxruntime import ORTModelForCausalLM

    save_checkpoint(transformers.GPTNeoXConfig(rotary_pct=0.5, **SIZES), checkpoint)
    main_export(str(checkpoint), export, task="text-generation-with-past")
    model = ORTModelForCausalLM.from_pretrained(export)
    for prompt in PROMPTS:
        ids = model.generate(torch.tensor([prompt]), max_new_tokens=NEW_TOKENS, do_sample=False)
        yield ids[0, len(prompt) :].tolist()


def main(exporter):
    kept = Path(__file__).with_name("exports") / exporter
    kept.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory() as folder:
        export = Path(folder, "export")
        outputs = list({"genai": genai, "optimum": optimum}[exporter](Path(folder, "in"), export))
        for pattern in ("model.onnx*", "config.json", "genai_config.json"):
            for file in export.glob(pattern):
                shutil.copy(file, kept)
    cases = [{"prompt": p, "output": o} for p, o in zip(PROMPTS, outputs, strict=True)]
    (kept / "generated.json").write_text(json.dumps(cases))


if __name__ == "__main__":
    main(sys.argv[1])
