"""Builds or runs each snippet of the README and the manual, with small stand-ins for the models."""

import os
import re
import shutil
import subprocess
import sys
import textwrap
from pathlib import Path

import blockjit
import plain
import pytest
import tokenizers
import torch
import transformers
from small_models import small_model

PAGES = [*sorted(plain.ROOT.glob("*.md")), *sorted(plain.ROOT.glob("docs/*.md"))]
# Its snippets are whole files and programs, which run as they are written.
TEMPLATES = plain.ROOT / "docs/templates.md"
INCLUDES = [f"-I{plain.ROOT / part / 'include'}" for part in ("codegen", "runtime", "models")]

# What the C++ snippets take from the program around them.
SURROUNDINGS = """
#include <blockjit/blockjit.hpp>
namespace bj = blockjit;
extern bj::Runtime runtime;
extern bj::GemmSpec spec;
extern bj::TensorView x, y, codes, scales, ids, weights, gate_up, down;
extern void *scratch, *stream;
extern long max_m;
"""

# At full size these take minutes.
SMALLER = {
    "m=1..512 n=5120 k=5120": "m=1..2 n=64 k=128",
    "--model Qwen3-8B-FP8 --threads 32": "--threads 1 'gemm m=1 n=8 k=32 a=f32 b=mxfp4 out=f32'",
    ",sm_90a": "",
    "./engine": "blockjit info",
}

# Other tests run these programs, with their own paths.
TESTED_ELSEWHERE = re.compile(
    r"cmake |/tmp/kit/run|pip install |.*blockjit-emulated-tests |vllm serve "
    r"|blockjit tune --device cuda "
)
# These need the Hub or a running server. A stand-in takes the place of the download.
NEEDS_A_SERVER = re.compile(r"hf download |curl ")

# What the whole C++ programs of a page print.
PRINTED = {"experts": "256 256 768 768 768"}


def blocks(page, language):
    return re.findall(rf"```{language}\n(.*?)```", page.read_text(), re.S)


def snippets(language):
    return [
        pytest.param(text, id=f"{page.stem}-{index}")
        for page in PAGES
        if page != TEMPLATES
        for index, text in enumerate(blocks(page, language))
    ]


@pytest.fixture(scope="module")
def models(tmp_path_factory):
    folder = tmp_path_factory.mktemp("models")
    small_model().save_pretrained(folder / "Llama-3.1-8B")
    shutil.copytree(folder / "Llama-3.1-8B", folder / "SmolLM2-135M-Instruct")
    # A folder with the name of a Hub id is used in its place.
    from_the_hub = folder / "HuggingFaceTB/SmolLM2-135M-Instruct"
    shutil.copytree(folder / "Llama-3.1-8B", from_the_hub)
    one_word = tokenizers.Tokenizer(tokenizers.models.WordLevel({"pad": 0, "word": 1}, "word"))
    transformers.PreTrainedTokenizerFast(tokenizer_object=one_word).save_pretrained(from_the_hub)
    small_model("granitemoe").save_pretrained(folder / "granite")
    blockjit.convert(folder / "Llama-3.1-8B", folder / "Qwen3-8B-FP8", "fp8")
    # It is cut among 8 ranks.
    small_model(heads=8).save_pretrained(folder / "wide")
    blockjit.convert(folder / "wide", folder / "DeepSeek-V3", "fp8")
    return folder


@pytest.fixture
def among_models(models, tmp_path, monkeypatch):
    for model in models.iterdir():
        (tmp_path / model.name).symlink_to(model)
    (tmp_path / "build").symlink_to(plain.ROOT / "build")
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("PATH", str(Path(sys.executable).parent), prepend=os.pathsep)


def output_of_program(text):
    """Builds and runs a whole C++ program in the current folder."""
    library = plain.ROOT / "build/lib"
    if not (library / "libblockjit.so").exists():
        pytest.skip("the library is not built; './run test' builds it")
    link = [f"-L{library}", f"-Wl,-rpath,{library}", "-lblockjit", "-o", "program"]
    command = ["c++", "-std=c++20", "-Wall", "-Werror", *INCLUDES, "-xc++", "-", *link]
    subprocess.run(command, input=text, text=True, check=True)
    return subprocess.check_output(["./program"], text=True)


def is_program(text):
    return "int main(" in text


@pytest.mark.parametrize("text", [x for x in snippets("cpp") if is_program(*x.values)])
def test_cpp_program_runs(text, request, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    printed = output_of_program(text)
    page = request.node.callspec.id.rpartition("-")[0]
    assert PRINTED.get(page, "") in printed


@pytest.mark.parametrize("text", [x for x in snippets("cpp") if not is_program(*x.values)])
def test_cpp_compiles(text):
    body = re.sub(r"^#include.*", "", text, flags=re.M)
    command = ["c++", "-std=c++20", "-Wall", "-Werror", "-fsyntax-only", *INCLUDES, "-xc++", "-"]
    subprocess.run(command, input=f"{SURROUNDINGS}void f() {{{body}}}", text=True, check=True)


@pytest.mark.parametrize("text", snippets("python"))
def test_python_runs(text, among_models):
    names = {}
    exec(text, names)
    if "gemm" in names:
        assert names["y"].tolist() == [[128.0] * 8] * 4  # Each is a sum of 128 ones.
    elif "experts" in names:
        x, ids = names["x"], names["ids"]
        gate, up = torch.einsum("th,tknh->tkn", x, names["gate_up"][ids]).chunk(2, -1)
        inner = torch.nn.functional.silu(gate) * up
        y = torch.einsum("tki,tkhi,tk->th", inner, names["down"][ids], names["weights"])
        assert (names["y"] - y).norm() < 0.1 * y.norm()  # FP8 rounds each weight by about 3%.
    elif "y" in names:
        assert names["y"].shape == (4, 512)
        # Unit inputs times 256 weights from PyTorch's uniform ±1/16 have a variance of 1/3.
        assert names["y"].float().std().item() == pytest.approx(3**-0.5, rel=0.15)
    else:
        assert any(isinstance(each, blockjit.nn.Linear) for each in names["model"].modules())


@pytest.mark.parametrize("text", snippets("sh"))
def test_commands_run(text, among_models):
    usage = subprocess.check_output([plain.ROOT / "run", "help"], text=True)
    for large, small in SMALLER.items():
        text = text.replace(large, small)
    lines = textwrap.dedent(text).replace("\\\n", "").strip().splitlines()
    lines = [line for line in lines if not NEEDS_A_SERVER.match(line)]
    commands = [line for line in lines if not TESTED_ELSEWHERE.match(line)]
    if not commands:
        pytest.skip("other tests run these programs")
    for line in commands:
        if line.startswith("./run "):
            assert f"\n  {line.split()[1]} " in usage
        else:
            subprocess.run(["bash", "-c", line], check=True)


def file_name(block):
    """A block that starts with a comment such as `// scale.cpp` is a file to save."""
    found = re.match(r"// (\w+\.(?:cpp|cu|hpp))\n", block)
    return found and found[1]


@pytest.fixture
def among_templates(tmp_path, monkeypatch):
    for block in filter(file_name, blocks(TEMPLATES, "cpp")):
        (tmp_path / file_name(block)).write_text(block)
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("PATH", str(Path(sys.executable).parent), prepend=os.pathsep)
    monkeypatch.setenv("BLOCKJIT_CACHE_DIR", str(tmp_path / "cache"))


def test_the_templates_page_has_programs_that_run(among_templates):
    programs = [block for block in blocks(TEMPLATES, "cpp") if not file_name(block)]
    assert programs
    for text in programs:
        output_of_program(text)


def test_the_templates_page_has_python_that_runs(among_templates):
    names = {}
    for text in blocks(TEMPLATES, "python"):
        exec(text, names)
    assert names["y"].tolist() == [[0, 0.5, 1, 1.5], [2, 2.5, 3, 3.5]]


def test_the_templates_page_has_commands_that_run(among_templates):
    if not (plain.ROOT / "build/CMakeCache.txt").exists():
        pytest.skip("the build has not found NVRTC; './run test' does")
    for text in blocks(TEMPLATES, "sh"):
        subprocess.run(["bash", "-e", "-c", text], check=True)
    kept = [blockjit.Template(path) for path in Path("kernels/templates").glob("scale-*.bjt")]
    originals = [blockjit.Template(name) for name in ("scale.cpp", "scale.cu")]
    assert {each.hash for each in kept} == {each.hash for each in originals}


def test_links_lead_somewhere():
    link = re.compile(r"\]\((?!https://)([^)#]*)#?([^)]*)\)")
    links = [(page, *found) for page in PAGES for found in link.findall(page.read_text())]
    assert links
    for page, path, anchor in links:
        target = page.parent / path if path else page
        assert target.exists(), path
        if anchor:
            headings = re.findall(r"^#+ (.*)", target.read_text(), re.M)
            assert anchor in [re.sub(r"[^\w -]", "", x).lower().replace(" ", "-") for x in headings]
