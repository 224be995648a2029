"""AMD's open driver compiles for a card that is not there."""

import pytest
from drivers import VULKAN, StandIn, manifest
from harness import SANITIZED, slow, sprig


@slow
@pytest.mark.skipif(SANITIZED, reason="tests only the shaders")
@pytest.mark.parametrize(("family", "integer_dot"), [("navi21", 1), ("polaris10", 0)])
def test_no_shader_spills(family, integer_dot, tmp_path):
    radv = {"VK_ICD_FILENAMES": manifest("radeon"), "RADV_FORCE_FAMILY": family, "XDG_CACHE_HOME": tmp_path}
    stand_in = StandIn(tmp_path, radv, compile_only=True)
    # The conformance suite asks for every shader and encoding. Its cases fail, as nothing runs.
    sprig("check", *VULKAN, env=stand_in.env, status=1)
    pipelines = stand_in.events("pipeline")
    assert stand_in.events("open") == [{"integer_dot": integer_dot}] and len(pipelines) > 100
    assert [one for one in pipelines if one["Spilled_VGPRs"] or one["Spilled_SGPRs"] or one["Scratch_size"]] == []
    assert max(one["LDS_size"] for one in pipelines) <= 32 << 10
