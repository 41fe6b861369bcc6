"""blockjit's plugin for vLLM. docs/serving.md says how to use it.

vLLM imports `_config` in each of its processes, whether or not the user asked for blockjit. So this
is a package of its own, which loads nothing of the library until a model needs it.
"""
