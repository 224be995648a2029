"""Environments that give the program one of Mesa's drivers, perhaps behind the stand-in of stand_in.c."""

import os
import platform
import subprocess
from pathlib import Path

import numpy as np
import pytest
from harness import BUILD, CACHE, MODEL, SANITIZED, TINY, environment, sprig

HERE = Path(__file__).parent
MANIFESTS = Path("/usr/share/vulkan")
# The manifest of another lavapipe than the system's. Newer ones are much faster.
OTHER_LAVAPIPE = os.environ.get("SPRIG_LAVAPIPE")
VULKAN = ("--backend", "vulkan")
WITH_HEAD = TINY / "tiny-PQ2_0-MTP-Q8_0.gguf"
# More than a page of the cache, and than a tile of the prefill kernel.
TOKENS = np.loadtxt(TINY / "scored-tokens.txt", int)[:70]
REFERENCE = np.load(TINY / "logits.npy")[:70]


def manifest(driver):
    if not (BUILD / "vulkan-stand-in").exists():
        pytest.skip("the vulkan backend was not built")
    if driver == "lvp" and OTHER_LAVAPIPE:
        return Path(OTHER_LAVAPIPE)
    for name in (f"{driver}_icd.{platform.machine()}.json", f"{driver}_icd.json"):
        if (MANIFESTS / "icd.d" / name).exists():
            return MANIFESTS / "icd.d" / name
    pytest.skip(f"Mesa's {driver} driver is not installed")


def lavapipe(subgroup=8):
    """With the validation layer, which stops the program if it has anything to say. It leaks, so the sanitized build
    goes without."""
    driver = manifest("lvp")
    if not (MANIFESTS / "explicit_layer.d" / "VkLayer_khronos_validation.json").exists():
        pytest.skip("the Vulkan validation layers are not installed")
    return {
        "VK_ICD_FILENAMES": driver,
        "VK_INSTANCE_LAYERS": None if SANITIZED else "VK_LAYER_KHRONOS_validation",
        "VK_LAYER_SETTINGS_PATH": HERE / "vk_layer_settings.txt",
        "LP_NATIVE_VECTOR_WIDTH": 32 * subgroup,
        # The sanitized build, in build/asan, reuses the compiled shaders. One width's must not reach another.
        "MESA_SHADER_CACHE_DIR": (BUILD.parent if BUILD.name == "asan" else BUILD) / f"lavapipe-{subgroup}",
        "XDG_CACHE_HOME": CACHE / "vulkan",
    }


class StandIn:
    def __init__(self, folder, driver=None, **settings):
        self.trace = folder / "trace.txt"
        self.trace.write_text("")
        self.env = (driver or lavapipe()) | {"LD_LIBRARY_PATH": BUILD / "vulkan-stand-in", "STAND_IN_TRACE": self.trace}
        self.env |= {f"STAND_IN_{name.upper()}": int(value) for name, value in settings.items()}

    def lines(self):
        return [line.split() for line in self.trace.read_text().splitlines()]

    def events(self, kind):
        """The numbers on each line of that kind."""
        pairs = ((word.split("=") for word in words[1:]) for words in self.lines() if words[0] == kind)
        return [{name: int(value) for name, value in line} for line in pairs]


def score(folder, *words, env, model=MODEL, tokens=TOKENS):
    np.savetxt(folder / "tokens.txt", tokens, "%d")
    files = ("--tokens-file", folder / "tokens.txt", "--logits", folder / "logits.npy")
    sprig("score", model, *files, *VULKAN, *words, env=env)
    return np.load(folder / "logits.npy")


def check_program(name, env):
    """The status and output of a Check suite."""
    command = [BUILD / "test-bin" / f"test_{name}"]
    done = subprocess.run(command, env=environment(env), capture_output=True, text=True, check=False)
    return done.returncode, done.stdout + done.stderr
