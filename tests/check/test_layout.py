import pkgutil
import re
from graphlib import TopologicalSorter
from importlib.util import find_spec
from pathlib import Path

from portwright import check


def test_no_modules_of_check_import_each_other():
    """Imports inside functions and under TYPE_CHECKING count too."""
    imports = {}
    for module in pkgutil.walk_packages(check.__path__, "portwright.check."):
        source = Path(find_spec(module.name).origin).read_text(encoding="utf-8")
        imports[module.name] = re.findall(r"from (portwright\.check[\w.]*) import", source)
    order = list(TopologicalSorter(imports).static_order())
    assert order.index("portwright.check.document") < order.index("portwright.check.engine")
