from collections.abc import Callable, Sequence
from os import PathLike
from pathlib import Path
from typing import TypeAlias, TypeVar

_Path: TypeAlias = str | PathLike[str]
_Progress: TypeAlias = Callable[[int, int], object] | None
_T = TypeVar("_T")

version: str
error_of_lost_scales: float

class Kernel:
    def workspace_bytes(self, max_m: int) -> int: ...
    def variant(self, m: int, in_place: bool | None) -> str: ...
    @property
    def device(self) -> str: ...
    @property
    def target(self) -> str: ...

class Gemm(Kernel):
    @property
    def spec(self) -> str: ...
    def run(
        self,
        a: object,
        a_scales: object,
        b: object,
        b_scales: object,
        out: object,
        out_scales: object,
        bias: object,
        alpha: object,
        group_starts: object,
        group_counts: object,
        out_encode_scale: object,
        workspace: object,
        stream: int,
    ) -> None: ...

class Experts(Kernel):
    @property
    def spec(self) -> str: ...
    def run(
        self,
        input: object,
        input_scales: object,
        ids: object,
        weights: object,
        gate_up: object,
        gate_up_scales: object,
        down: object,
        down_scales: object,
        out: object,
        gate_up_bias: object,
        down_bias: object,
        gate_up_alpha: object,
        down_alpha: object,
        inner_encode_scale: object,
        workspace: object,
        stream: int,
    ) -> None: ...

class Quantize(Kernel):
    @property
    def spec(self) -> str: ...
    def run(
        self,
        input: object,
        codes: object,
        scales: object,
        encode_scale: object,
        computed: object,
        static_scale: object,
        workspace: object,
        stream: int,
    ) -> None: ...

class Dequantize(Kernel):
    @property
    def spec(self) -> str: ...
    def run(
        self,
        codes: object,
        scales: object,
        out: object,
        decode_scale: object,
        encode_scale: object,
        workspace: object,
        stream: int,
    ) -> None: ...

class Relayout(Kernel):
    @property
    def spec(self) -> str: ...
    def run(
        self, input: object, out: object, m: int | None, workspace: object, stream: int
    ) -> None: ...

class Template:
    @property
    def path(self) -> Path: ...
    @property
    def hash(self) -> str: ...
    @property
    def is_cuda(self) -> bool: ...

class TemplateSpec:
    @property
    def text(self) -> str: ...
    @property
    def source(self) -> Template: ...

class TemplateKernel(Kernel):
    @property
    def spec(self) -> str: ...
    @property
    def requested(self) -> TemplateSpec: ...
    @property
    def written(self) -> list[str]: ...
    def run(
        self,
        arguments: dict[str, object],
        tasks: object,
        grid: object,
        threads: object,
        shared_bytes: object,
        stream: object,
    ) -> None: ...

class PackedWeights:
    @property
    def nbytes(self) -> int: ...
    @property
    def device(self) -> str: ...

class Shortcut:
    def __init__(self) -> None: ...
    def gemm(
        self,
        a: _T,
        a_scales: object,
        a_format: str | None,
        b: object,
        b_scales: object,
        b_format: str | None,
        is_packed: bool,
        bias: object,
        alpha: object,
        dtype: object,
    ) -> _T | None: ...
    def quantize(
        self,
        input: _T,
        format: str,
        encode_scale: object,
        static_scale: object,
        code_dtype: object,
        scale_dtype: object,
    ) -> tuple[_T, _T] | None: ...
    def experts(
        self,
        input: _T,
        input_scales: object,
        input_format: str | None,
        ids: object,
        weights: object,
        gate_up: object,
        gate_up_scales: object,
        down: object,
        down_scales: object,
        format: str,
        is_packed: bool,
        gate: int,
        limit: float | None,
        gate_up_bias: object,
        down_bias: object,
        gate_up_alpha: object,
        down_alpha: object,
        inner_encode_scale: object,
        dtype: object,
    ) -> _T | None: ...

class BoundLayer:
    def __init__(
        self,
        packed: object,
        scales: object,
        alpha: object,
        input_scale: object,
        format: str,
        input_format: str | None,
    ) -> None: ...
    def __call__(self, input: _T, bias: object) -> _T | None: ...

class Checkpoint:
    def __init__(self, path: _Path) -> None: ...
    def quantized_layers(self) -> dict[str, tuple[str, str, int, int, int | None, bool]]: ...
    def plain_tensors(self) -> dict[str, tuple[str, list[int]]]: ...
    def read(self, name: str, out: object) -> None: ...
    def read_layer(
        self, name: str, expert: int | None, allocate: Callable[[str, str, list[int]], _T]
    ) -> dict[str, _T]: ...

class PlannedTensor:
    name: str
    dtype: str
    shape: list[int]

class PlannedLayer:
    name: str
    weight: str
    n: int
    k: int
    experts: int | None
    transposed: bool
    source: str
    first_row: int
    scale_groups: list[str]
    tensors: list[PlannedTensor]
    writes_transposed: bool
    writes_encode_scale: bool

class QuantizationPlan:
    layers: list[PlannedLayer]
    left_alone: dict[str, str]
    config_entry: str
    warnings: list[str]

def plan_quantization(
    config: str,
    tensors: Sequence[tuple[str, str, Sequence[int]]],
    to: str,
    skip: Sequence[str],
    only: set[str] | None,
) -> QuantizationPlan: ...
def compile(
    spec: str | TemplateSpec, device: str
) -> Gemm | Experts | Quantize | Dequantize | Relayout | TemplateKernel: ...
def open_template(
    path: _Path, include_dirs: Sequence[_Path], compiler_options: Sequence[str]
) -> Template: ...
def template_spec(
    source: Template, m: tuple[int, int] | None, variant: str, constants: dict[str, str]
) -> TemplateSpec: ...
def parse_template_spec(text: str) -> TemplateSpec: ...
def dtype_names() -> dict[str, str]: ...
def pack(codes: object, format: str, memory: object, device: str | None) -> PackedWeights: ...
def unpack(packed: PackedWeights, format: str, codes: object) -> None: ...
def packed_in(memory: object, size: int | None) -> PackedWeights: ...
def gpu_packed_bytes(format: str, matrices: int, n: int, k: int, device: str) -> int: ...
def gains_by_packing(a: str, b: str, device: str) -> bool: ...
def packed_bytes(matrices: int, n: int, row_bytes: int) -> int: ...
def describe_format(text: str) -> tuple[str, str, int, bool, int, int, str]: ...
def counts() -> tuple[int, int]: ...
def read_manifest(path: _Path) -> list[str]: ...
def model_specs(
    model: _Path, tp: int, a: str | None, b: str | None, out: str | None
) -> list[str]: ...
def prewarm(
    specs: list[str | TemplateSpec],
    targets: Sequence[str],
    cache_dir: _Path | None,
    jobs: int | None,
    progress: _Progress,
) -> tuple[int, int, int]: ...
def convert(
    source: _Path,
    destination: _Path,
    to: str,
    skip: Sequence[str],
    block_size: int | None,
    allow_unscaled: bool,
    threads: int | None,
    progress: _Progress,
) -> tuple[list[tuple[str, str, float | None]], list[Path], list[str]]: ...
