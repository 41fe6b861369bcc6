"""blockjit's plugin for vLLM. docs/serving.md says how to use it.

vLLM imports this in each of its processes, whether or not the user asked for blockjit. So it is a
package of its own, which loads nothing of the library until a model needs it.
"""

from vllm.model_executor.layers.quantization import register_quantization_config

from ._config import NAME, Config


def register() -> None:
    """The entry point that vLLM calls."""
    register_quantization_config(NAME)(Config)
