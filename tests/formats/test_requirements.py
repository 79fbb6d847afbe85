import zipfile
from contextlib import suppress
from pathlib import Path

import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st
from sample_projects import make_wheel, write_files

from portwright import Failure
from portwright.formats.projects import collect_requirements
from portwright.formats.sdist import inspect_sdist
from portwright.index.pages import IndexLink, parse_link

MESSY = """\
# caf\xe9
--index-url https://example.org/simple  --pre
-f=links
a==1.0 \\
    --hash=sha256:00 \\
    --hash=sha256:11  # via b

\tB[x] >= 2 ; os_name == "nt"
-r sub/more.txt
-c sub\\pins.txt
-e git+https://example.org/d.git#egg=d
https://example.org/e-1.0-py3-none-any.whl#sha256=00
f @ https://example.org/f.zip
"""


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "cp1252"])
@pytest.mark.parametrize("end", ["\n", "\r\n"])
def test_a_file_as_people_save_it(tmp_path, encoding, end):
    files = {"r.txt": MESSY, "sub/more.txt": "c", "sub/pins.txt": "g<3"}
    write_files(
        tmp_path, {name: text.replace("\n", end).encode(encoding) for name, text in files.items()}
    )
    wanted = collect_requirements([], [Path("r.txt")])
    assert [str(r).replace(" @", "@") for r in wanted.requirements] == [
        "a==1.0",
        'B[x]>=2; os_name == "nt"',
        "c",
        "e@ https://example.org/e-1.0-py3-none-any.whl#sha256=00",
        "f@ https://example.org/f.zip",
    ]
    assert list(map(str, wanted.constraints)) == ["g<3"]
    assert (wanted.index_url, wanted.find_links, wanted.pre) == (
        "https://example.org/simple",
        ["links"],
        True,
    )
    assert wanted.unread == ["git+https://example.org/d.git#egg=d"]


def test_a_local_wheel_and_an_editable_project(tmp_path):
    wheel = make_wheel(tmp_path / "a b", "own")
    project = '[project]\nname = "p"\ndependencies = ["a"]\noptional-dependencies.x = ["b"]'
    write_files(tmp_path, {"pyproject.toml": project, "r.txt": f"-e .[x]\n./a b/{wheel.name}"})
    assert [(r.name, r.url) for r in collect_requirements(["r.txt"], []).requirements] == [
        ("own", wheel.as_uri()),
        ("a", None),
        ("b", None),
    ]


@pytest.mark.parametrize(
    "line", ["a = 1.0", "--frobnicate", "-r r.txt", "-r absent.txt", "./absent"]
)
def test_a_bad_line_is_named(tmp_path, line):
    write_files(tmp_path, {"r.txt": f"ok\\\n  ==1\n{line}"})
    with pytest.raises(Failure) as raised:
        collect_requirements([], [Path("r.txt")])
    assert (raised.value.finding.path, raised.value.finding.line) == ("r.txt", 3)


@settings(suppress_health_check=[HealthCheck.function_scoped_fixture])
@given(st.lists(st.sampled_from([*MESSY.split(), " ", "\n", "\0"]) | st.text(max_size=3)))
@pytest.mark.slow
def test_any_text_is_read_or_refused(tmp_path, words):
    (tmp_path / "r.txt").write_text("".join(words), errors="replace")
    with suppress(Failure):
        assert all(
            requirement.name for requirement in collect_requirements(["r.txt"], []).requirements
        )


@pytest.mark.parametrize(
    ("url", "name", "version"),
    [
        ("cuda102/jaxlib-0.1.64%2Bcuda102-cp36-none-any.whl?x=1", "jaxlib", "0.1.64+cuda102"),
        ("a.b-1.0-2-py3-none-any.whl", "a-b", "1.0"),
        ("py-3to2-1.1.tar.gz", "py-3to2", "1.1"),
        ("old-1.0-1.zip", "old", "1.0.post1"),
        ("..%2F..%2Fa-1.tar.gz", "a", "1"),
    ],
)
def test_a_links_project_and_version(url, name, version):
    file = parse_link(IndexLink(f"https://example.org/{url}"))
    assert (file.name, str(file.version)) == (name, version)
    assert "/" not in file.filename


def test_setup_cfg_may_have_blank_lines(tmp_path):
    write_files(tmp_path, {"setup.cfg": "[options]\ninstall_requires =\n  a\n\n  # why\n  b\n"})
    assert [r.name for r in collect_requirements(["setup.cfg"], []).requirements] == ["a", "b"]


@pytest.mark.parametrize(
    ("field", "complete"), [("requires-dist", False), ("Requires-Dist", False), ("Summary", True)]
)
def test_an_sdists_requirements_may_be_dynamic(field, complete):
    with zipfile.ZipFile("a-1.zip", "w") as sdist:
        sdist.writestr("a-1/PKG-INFO", f"Metadata-Version: 2.2\nName: a\nDynamic: {field}\n")
    assert inspect_sdist(Path("a-1.zip")).metadata.complete == complete
