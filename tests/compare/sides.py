"""What the tests of both kinds of side share."""

import pytest
from harness import BUILD, CASES, SANITIZED, slow

PLUGINS = dict.fromkeys(["SPRIG_PLUGIN_PATH", "XDG_CACHE_HOME"], BUILD / "tests" / "compare") | {"SPRIG_BACKEND": None}
STORY = CASES["story"]
# These load the model several times over or run the conformance suite, which takes long under the sanitizers.
heavy = slow if SANITIZED else pytest.mark.skipif(False, reason="")
