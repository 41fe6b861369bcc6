"""Converts a model, serves it with vLLM on blockjit's kernels, and asks it a question."""

import argparse
import contextlib
import os
import signal
import socket
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from pathlib import Path

import blockjit
import openai

MODEL = "HuggingFaceTB/SmolLM2-135M-Instruct"
PROMPT = "Explain in two sentences why the sky is blue."

# vLLM sends no usage reports, talks only on the loopback address, and takes 1 GiB for its KV cache.
# By default it would also keep one core back from the model, which a small machine cannot spare.
SMALL_AND_PRIVATE = {
    "VLLM_NO_USAGE_STATS": "1",
    "DO_NOT_TRACK": "1",
    "VLLM_HOST_IP": "127.0.0.1",
    "GLOO_SOCKET_IFNAME": "lo",
    "VLLM_CPU_KVCACHE_SPACE": "1",
    "VLLM_CPU_OMP_THREADS_BIND": "nobind",
    "OMP_NUM_THREADS": str(len(os.sched_getaffinity(0))),
}


def free_port() -> int:
    with socket.create_server(("127.0.0.1", 0)) as probe:
        return int(probe.getsockname()[1])


def is_listening(port: int) -> bool:
    with socket.socket() as probe:
        return probe.connect_ex(("127.0.0.1", port)) == 0


@contextlib.contextmanager
def vllm_serve(
    model: Path, log: Path, *arguments: str, **variables: str
) -> Iterator[subprocess.Popen[bytes]]:
    command = [str(Path(sys.executable).with_name("vllm")), "serve", str(model), *arguments]
    environment = os.environ | SMALL_AND_PRIVATE | variables
    with log.open("w") as output:
        process = subprocess.Popen(
            command, env=environment, stdout=output, stderr=output, start_new_session=True
        )
    try:
        yield process
    finally:
        with contextlib.suppress(ProcessLookupError):
            os.killpg(process.pid, signal.SIGTERM)  # Its workers are in its group.
        process.wait()


@contextlib.contextmanager
def server(model: Path, log: Path, *arguments: str, **variables: str) -> Iterator[openai.OpenAI]:
    """Gives a client once the server is ready. The model's name there is "model"."""
    port = free_port()
    address = ["--served-model-name", "model", "--host", "127.0.0.1", "--port", str(port)]
    with vllm_serve(model, log, *arguments, *address, **variables) as process:
        while not is_listening(port):
            if process.poll() is not None:
                raise RuntimeError(f"vLLM stopped as it started:\n{log.read_text()}")
            time.sleep(0.5)
        # A proxy that the environment names has no part in this.
        direct = openai.DefaultHttpxClient(trust_env=False)
        yield openai.OpenAI(
            base_url=f"http://127.0.0.1:{port}/v1", api_key="none", http_client=direct
        )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, epilog="Other arguments go to vLLM.")
    parser.add_argument("--model", default=MODEL, help="an unquantized chat model, or its folder")
    parser.add_argument("--to", default="fp8", choices=("fp8", "nvfp4", "mxfp4"))
    parser.add_argument("--prompt", default=PROMPT)
    options, for_vllm = parser.parse_known_args()
    with tempfile.TemporaryDirectory() as scratch:
        folder = Path(scratch, options.to)
        print(f"Converting {options.model} to {options.to}.", file=sys.stderr)
        blockjit.convert(options.model, folder, options.to)
        print("Starting vLLM. The first start takes a few minutes.", file=sys.stderr)
        arguments = ["--quantization", "blockjit", "--max-model-len", "2048", *for_vllm]
        with server(folder, Path(scratch, "log"), *arguments) as client:
            print(f"The server is at {client.base_url}\n\n> {options.prompt}", file=sys.stderr)
            reply = client.chat.completions.create(
                model="model",
                messages=[{"role": "user", "content": options.prompt}],
                max_tokens=96,
                temperature=0,
            )
            print(reply.choices[0].message.content)


if __name__ == "__main__":
    main()
