"""Generates text with a model's linear layers on blockjit, in FP8 and in NVFP4."""

import argparse
import tempfile
import time
from pathlib import Path
from typing import Any

import blockjit
import torch
import transformers

MODEL = "HuggingFaceTB/SmolLM2-135M-Instruct"
PROMPT = "Explain in two sentences why the sky is blue."


def chat_tokens(tokenizer: Any, prompt: str) -> torch.Tensor:  # noqa: ANN401
    chat = [{"role": "user", "content": prompt}]
    encoded = tokenizer.apply_chat_template(chat, add_generation_prompt=True, return_tensors="pt")
    return torch.as_tensor(encoded["input_ids"])


@torch.inference_mode()
def generate(model: Any, prompt: torch.Tensor, count: int, **options: int) -> torch.Tensor:  # noqa: ANN401
    mask = torch.ones_like(prompt)
    tokens = model.generate(
        prompt, attention_mask=mask, max_new_tokens=count, do_sample=False, **options
    )
    return torch.as_tensor(tokens)


@torch.inference_mode()
def compare(quantized: Path, tokens: torch.Tensor) -> None:
    """The truth is the same checkpoint, dequantized to f32 and run by transformers."""
    plain = quantized.with_suffix(".f32")
    blockjit.convert(quantized, plain, "f32")
    theirs = transformers.AutoModelForCausalLM.from_pretrained
    truth = theirs(plain, dtype=torch.float32)(tokens).logits

    def error(model: Any) -> float:  # noqa: ANN401
        return float((model(tokens).logits.float() - truth).norm() / truth.norm())

    in_f32 = error(blockjit.nn.load_model(quantized, dtype=torch.float32))
    in_bf16 = error(blockjit.nn.load_model(quantized, dtype=torch.bfloat16))
    rounding = error(theirs(plain, dtype=torch.bfloat16))
    print(f"The logits' error is {in_f32:.1e} in f32, and {in_bf16:.1e} in bf16.")
    print(f"That of transformers in bf16 is {rounding:.1e}.")
    if not (in_f32 < 1e-4 and in_bf16 < 1.5 * rounding):
        raise SystemExit("The logits do not match.")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--model", default=MODEL, help="an unquantized chat model, or its folder")
    parser.add_argument("--prompt", default=PROMPT)
    parser.add_argument("--tokens", type=int, default=48)
    parser.add_argument("--check", action="store_true", help="compare the logits with transformers")
    options = parser.parse_args()
    transformers.logging.disable_progress_bar()  # type: ignore[no-untyped-call]

    tokenizer = transformers.AutoTokenizer.from_pretrained(options.model)
    prompt = chat_tokens(tokenizer, options.prompt)
    for format in ("fp8", "nvfp4"):
        with tempfile.TemporaryDirectory() as scratch:
            quantized = Path(scratch, format)
            blockjit.convert(options.model, quantized, format)
            model = blockjit.nn.load_model(quantized)

            start = time.perf_counter()
            tokens = generate(model, prompt, options.tokens)
            answer = tokens[0, prompt.shape[1] :]
            print(f"\n{format}, {len(answer) / (time.perf_counter() - start):.1f} tokens a second:")
            print(tokenizer.decode(answer, skip_special_tokens=True))
            if options.check:
                compare(quantized, tokens)


if __name__ == "__main__":
    main()
