"""Where a conda package puts a wheel's files."""

from pathlib import Path

import pytest
from conda_package_streaming.package_streaming import stream_conda_component
from sample_projects import make_wheel

from portwright import publish_site


@pytest.mark.parametrize(("abi", "library"), [("cp314", "Lib"), ("cp315", "lib/python")])
def test_site_packages_on_windows_moves_with_python_3_15(abi, library):
    Path("in").mkdir()
    make_wheel(Path("in"), tag=f"{abi}-{abi}-win_amd64", files={"demo.py": ""})
    publish_site("in", to="site", conda=True)
    (package,) = Path("site/conda/win-64").glob("*.conda")
    names = [member.name for _, member in stream_conda_component(package)]
    assert f"{library}/site-packages/demo.py" in names
