"""Says why this Python cannot run a kit's tests, and fails, if it cannot: can_run.py [MODULES]"""

import importlib.util
import sys
from pathlib import Path


def obstacle(modules: list[str]) -> str | None:
    # The tag of the wheel, such as "cp312-abi3" or "cp311-cp311".
    built_for, abi = (Path(__file__).parent / "wheel_tag").read_text().strip().split("-")
    minor, own = int(built_for.removeprefix("cp3")), sys.version_info.minor
    if own < minor or (own > minor and abi != "abi3"):
        later = " or later" if abi == "abi3" else ""
        return f"the package needs Python 3.{minor}{later}, and {sys.executable} is 3.{own}"
    for module in ["torch", "pytest", *modules]:
        if importlib.util.find_spec(module) is None:
            return f"{sys.executable} has no {module}"
    import torch

    if not torch.cuda.is_available():
        return f"PyTorch {torch.__version__} in {sys.executable} finds no GPU"
    return None


if __name__ == "__main__":
    sys.exit(obstacle(sys.argv[1:]))
