"""What the tests of both kinds of side share."""

import pytest
from harness import BUILD, CACHE, CASES, SANITIZED, slow

PLUGINS = {"SPRIG_PLUGIN_PATH": BUILD / "tests" / "compare", "XDG_CACHE_HOME": CACHE / "compare", "SPRIG_BACKEND": None}
STORY = CASES["story"]
# These load the model several times over or run the conformance suite, which takes long under the sanitizers.
heavy = slow if SANITIZED else pytest.mark.skipif(False, reason="")
