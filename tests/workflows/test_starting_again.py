"""Which changes make `dev` set everything up again."""

from pathlib import Path
from types import SimpleNamespace

import pytest
from sample_projects import write_files

from portwright.build.incremental.mirror import SourceChanges
from portwright.workflows.dev_loop.starting_again import why_start_again


@pytest.mark.parametrize(
    ("name", "before_all", "starts_again"),
    [
        ("src/core.c", "", False),
        ("src/unused.c", "", False),
        ("src/configure.c", "", False),
        ("demo/version.py", "", False),
        ("build_options.py", "", True),
        ("lib/Makefile", "", True),
        ("lib/flags.mk", "", True),
        (".cargo/config.toml", "", True),
        ("vendor/crate/src/lib.rs", "", True),
        ("third_party/library/part.c", "", True),
        ("third_party/library2/part.c", "", False),
        ("src/core.c", "cd {project} && sh ./install.sh", False),
        ("install.sh", "cd {project} && sh ./install.sh", True),
        ("src/unused.c", "cd {project} && sh ./install.sh", True),
        ("lib/table.txt", "make -C {project}/lib", True),
        ("lib/module.py", "make -C {project}/lib", False),
    ],
)
def test_what_starts_again(name, before_all, starts_again, tmp_path):
    tree = write_files(tmp_path, {"vendor/crate/.cargo-checksum.json": "{}"})
    settings = SimpleNamespace(before_all=[before_all] if before_all else [])
    source = SimpleNamespace(tree=tree, project=tree)
    kept = SimpleNamespace(
        env=SimpleNamespace(source=source, job=SimpleNamespace(settings=settings)),
        graph=SimpleNamespace(users_of=lambda file: file.name == "core.c"),
        other_reads=SimpleNamespace(paths={tree / "build_options.py", tree / "demo/version.py"}),
        may_miss_headers=False,
        is_built_by_ninja=False,
    )
    installed = SimpleNamespace(has_namesake=lambda file: file.parent.name == "demo")
    changes = SourceChanges({name: ""})
    found = why_start_again(kept, installed, changes, [Path("third_party/library")])
    assert found == (name if starts_again else None)
