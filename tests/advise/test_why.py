"""`why`, against a real index on this machine."""

import json
import subprocess

import pytest
from indexes import LINUX, WIN
from run_cli import portwright, report
from sample_projects import make_wheel, write_files

from portwright import Access, Failure, explain_install


def why(*requirements, target="win_amd64", python="3.12", **options):
    return explain_install(*requirements, target=target, python=python, **options)


def codes(result):
    return [(finding.code, finding.severity) for finding in result.findings]


def commands(result):
    return [" && ".join(remedy["commands"]) for remedy in result.details["remedies"]]


def versions(result):
    return {package["name"]: package["version"] for package in result.details["packages"]}


@pytest.mark.parametrize(
    ("tags", "machine", "code", "mention", "change"),
    [
        ([LINUX], {}, "no-wheel-for-os", "only for Linux", "WSL"),
        ([WIN], {"target": "win_arm64"}, "no-wheel-for-arch", "win_amd64", "x64 Python"),
        ([WIN, LINUX], {"target": "win32"}, "needs-64-bit", "32-bit", "64-bit Python"),
        ([WIN], {"python": "3.11"}, "python-too-old", "for Python 3.12", "Python 3.12"),
        ([WIN], {"python": "3.14"}, "python-too-new", "for Python 3.12", "Python 3.12"),
        (
            ["cp310-abi3-win_amd64"],
            {"python": "3.9"},
            "python-too-old",
            "3.10 and later",
            "Python 3.10",
        ),
        (
            ["cp310-abi3-win_amd64"],
            {"python": "3.14t"},
            "no-wheel-for-abi",
            "free-threaded",
            "Python 3.14",
        ),
        (
            ["cp312-cp312-manylinux_2_28_x86_64"],
            {"target": "manylinux2014_x86_64"},
            "system-too-old",
            "glibc 2.28",
            "recent",
        ),
        (
            ["cp312-cp312-macosx_14_0_arm64"],
            {"target": "macosx_12_0_arm64"},
            "system-too-old",
            "macOS 14.0",
            "newer macOS",
        ),
        (
            [LINUX],
            {"target": "musllinux_1_2_x86_64"},
            "no-wheel-for-libc",
            "musl, only for glibc",
            "glibc",
        ),
        (
            [LINUX],
            {"target": "linux_x86_64", "pip": "20.2"},
            "pip-too-old",
            "pip 20.3",
            "Upgrade pip",
        ),
        ([f"{WIN}-cu128"], {}, "no-wheel-for-abi", "PEP 825", None),
    ],
)
def test_why_no_wheel_fits(releases, tags, machine, code, mention, change):
    releases.wheel("lib", "1.0", *tags)
    result = why("lib", **machine)
    assert codes(result) == [(code, "error")]
    assert mention in result.findings[0].message
    matches = [change in remedy["change"] for remedy in result.details["remedies"]]
    assert matches == ([True] if change else [])


@pytest.mark.parametrize(
    ("tag", "target", "python", "before", "first"),
    [
        ("cp36-abi3-win_amd64", "win_amd64", "3.7", "8.1", "9.0"),
        ("cp315-abi3t-win_amd64", "win_amd64", "3.15t", "26.0", "26.1"),
        ("cp39-cp39-macosx_10_9_universal2", "macosx_11_0_arm64", "3.9", "21.0", "21.0.1"),
        ("cp39-cp39-macosx_10_9_universal2", "macosx_11_0_x86_64", "3.9", "20.2", "20.3"),
    ],
)
def test_the_first_pip_that_takes_a_tag(releases, tag, target, python, before, first):
    releases.wheel("lib", "1.0", tag)
    (finding,) = why("lib", target=target, python=python, pip=before).findings
    assert (finding.code, f"need pip {first} or later" in finding.message) == ("pip-too-old", True)
    assert not why("lib", target=target, python=python, pip=first).findings


def test_what_fits_installs_by_its_best_wheel(releases):
    releases.wheel("lib", "1.0", "py3-none-any", "cp39-abi3-win_amd64", WIN, LINUX)
    result = why("Lib")
    assert (result.findings, result.exit_code) == ((), 0)
    assert result.details["packages"][0]["file"] == f"lib-1.0-{WIN}.whl"


def test_the_nearest_versions_that_work_are_given_on_both_sides(releases):
    for version, tag, requires in [
        ("1", WIN, []),
        ("2", WIN, []),
        ("3", LINUX, []),
        ("4", WIN, ["absent"]),
        ("5", WIN, []),
        ("6", WIN, []),
    ]:
        releases.wheel("lib", version, tag, requires=requires)
    assert commands(why("lib==3"))[:2] == [
        "python -m pip install lib==5",
        "python -m pip install lib==2",
    ]
    result = why("lib==2.5")
    assert codes(result) == [("no-such-release", "error")]
    assert "nearest: 2 and 3" in result.findings[0].message


def test_requires_python(releases):
    releases.wheel("lib", "1.0", python="&gt;=3.8")
    releases.wheel("lib", "2.0", python="&gt;=3.13")
    result = why("lib>1")
    assert codes(result) == [("requires-python", "error")]
    assert commands(result) == ["python -m pip install lib==1.0", 'py -3.13 -m pip install "lib>1"']
    assert codes(why("lib")) == [("old-release", "warning")]
    releases.wheel("quiet", "1.0", metadata="Name: quiet\nVersion: 1.0\nRequires-Python: <3.9")
    assert codes(why("quiet")) == [("requires-python", "error")]


@pytest.mark.parametrize("reason", ["", "broken"])
def test_yanked(releases, reason):
    releases.wheel("lib", "1.0")
    releases.wheel("lib", "2.0", yanked=reason)
    assert (codes(why("lib")), versions(why("lib"))) == ([], {"lib": "1.0"})
    assert codes(why("lib==2.0")) == [("yanked", "warning")]
    assert codes(result := why("lib>1")) == [("yanked", "error")]
    assert reason in result.findings[0].message


def test_a_yanked_release_is_the_last_resort(releases):
    releases.wheel("lib", "1.0")
    releases.wheel("lib", "1.0+cu130", yanked="")
    assert versions(why("lib==1.0")) == {"lib": "1.0"}
    assert versions(why("lib==1.0+cu130")) == versions(why("lib", pip="19.1"))
    releases.wheel("gone", "1.0", yanked="")
    assert codes(why("gone", pip="21.3")) == [("yanked", "warning")]
    assert codes(why("gone", pip="22.0")) == [("yanked", "error")]
    releases.wheel("gone", "2.0rc1")
    assert codes(result := why("gone")) == [("pre-release-only", "error")]
    assert commands(result)[0] == "python -m pip install gone --pre"


def test_pre_releases(releases):
    releases.wheel("lib", "1.0", LINUX)
    releases.wheel("lib", "2.0rc1", WIN)
    assert codes(result := why("lib>=1", pip="25.3")) == [("pre-release-only", "error")]
    assert commands(result)[0] == 'python -m pip install "lib>=1" --pre'
    assert codes(why("lib")) == codes(why("lib>=1")) == [("pre-release-only", "warning")]
    assert not codes(why("lib>=1", pre=True))


@pytest.mark.parametrize(
    ("typed", "meant"),
    [
        ("reqeusts", "requests"),
        ("Request_s", "requests"),
        ("nmupy", "numpy"),
        ("PIL", "pillow"),
        ("sklearn", "scikit-learn"),
        ("python-requests", "requests"),
    ],
)
def test_only_a_well_known_name_is_suggested_or_asked_for(releases, server, typed, meant):
    for name in (meant.replace("-", "_"), "reqeust", "nmup"):
        releases.wheel(name, "1")
    result = why(typed)
    assert codes(result) == [("unknown-package", "error")]
    assert result.findings[0].hint == f"Did you mean {meant}?"
    assert commands(result) == [f"python -m pip install {meant}"]
    pages = {path for path, _ in server.requests if path.endswith("/")}
    assert pages == {f"/{typed.lower().replace('_', '-')}/", f"/{meant}/"}


def test_a_strangers_look_alike_is_never_offered(releases, server):
    releases.wheel("inhouse_tool", "1")
    result = why("inhouse-tools")
    assert result.findings[0].hint.startswith("Check the spelling, and the index URL.")
    assert (commands(result), [path for path, _ in server.requests]) == ([], ["/inhouse-tools/"])


def test_a_doubtful_or_absent_suggestion_gives_no_command(releases):
    releases.wheel("numpy", "1")
    short, absent = why("nump"), why("reqeusts")
    assert short.findings[0].hint.startswith("Did you mean numpy? The name that you import")
    assert absent.findings[0].hint.startswith("Check the spelling")
    assert commands(short) == commands(absent) == []


def test_metadata_that_pip_rejects(releases):
    releases.wheel("dep", "2.0")
    releases.wheel("lib", "1.0", requires=["dep (>=1.0.*)"])
    releases.wheel("odd", "1.0+cu12", metadata="Name: odd\nVersion: 1.0")
    assert codes(result := why("lib")) == codes(why("odd")) == [("bad-metadata", "error")]
    assert commands(result) == ['python -m pip install "pip<24.1" && python -m pip install lib']
    assert versions(why("lib", pip="23.0")) == {"lib": "1.0", "dep": "2.0"}


def test_a_conflict_names_who_wants_what(releases):
    for version in ("1", "2"):
        releases.wheel("base", version)
        releases.wheel("a", version, requires=[f"base=={version}"])
    releases.wheel("b", "1", requires=["base<2"])
    assert versions(why("a", "b")) == {"a": "1", "b": "1", "base": "1"}
    result = why("a>=2", "b")
    assert codes(result) == [("version-conflict", "error")]
    assert "a 2 needs base==2" in result.findings[0].message
    assert "b 1 needs base<2" in result.findings[0].message
    assert commands(result) == ["python -m pip install a==1 b"]


def test_a_conflict_with_a_constraint_or_a_given_file(releases, tmp_path):
    for version in ("1", "2"):
        releases.wheel("base", version)
    releases.wheel("app", "1", requires=["base>=2"])
    write_files(tmp_path, {"c.txt": "base==1"})
    (finding,) = why("app", constraints=["c.txt"]).findings
    assert "app 1 needs base>=2, and a constraint requires base==1" in finding.message
    assert codes(why("app", tmp_path / "made/base-1-py3-none-any.whl")) == [
        ("version-conflict", "error")
    ]
    assert commands(why("base==1", "base==2")) == ["python -m pip install base==2"]


@pytest.mark.slow
def test_a_long_way_back_is_no_conflict(tmp_path):
    for number in range(1, 500):
        make_wheel(
            tmp_path / "many", "top", f"1.{number}", requires=[f"mid>=1.{number},<1.{number + 1}"]
        )
        make_wheel(tmp_path / "many", "mid", f"1.{number}", requires=["base>=2"] * (number > 5))
    for version in ("1", "2"):
        make_wheel(tmp_path / "many", "base", version)
    result = why("top", "base<2", access=Access(no_index=True, find_links=["many"]))
    assert versions(result) == {"top": "1.5", "base": "1", "mid": "1.5"}


@pytest.mark.slow
def test_a_short_or_standard_name_gets_no_strangers_package(releases):
    for name in ("baml", "pyyaml", "cv", "tkinterx"):
        releases.wheel(name, "1")
    assert [commands(why(name)) for name in ("yaml", "cv2", "tkinter")] == [
        ["python -m pip install pyyaml"],
        [],
        [],
    ]


def test_pips_own_constraints_and_only_binary_count(releases, tmp_path, monkeypatch):
    releases.wheel("lib", "1.0")
    releases.wheel("lib", "2.0")
    releases.sdist("pure", "1.0", {"setup.py": ""})
    monkeypatch.setenv("PIP_CONSTRAINT", str(write_files(tmp_path, {"c.txt": "lib<2"}) / "c.txt"))
    monkeypatch.setenv("PIP_ONLY_BINARY", ":all:")
    assert versions(why("lib")) == {"lib": "1.0"}
    assert codes(why("pure")) == [("source-only", "error")]


def test_an_sdist_needs_a_compiler_only_if_it_has_code_for_one(releases):
    releases.wheel("dep", "1.0")
    releases.sdist("native", "1.0", {"setup.py": "", "a.c": ""})
    releases.sdist(
        "pure",
        "1.0",
        {"setup.py": "", "tests/a.c": "", "pure.egg-info/requires.txt": "dep\n[x]\nabsent"},
    )
    assert (codes(why("pure")), versions(why("pure"))) == ([], {"pure": "1.0", "dep": "1.0"})
    result = why("native")
    assert codes(result) == [("source-only", "error")]
    (remedy,) = result.details["remedies"]
    assert (remedy["verified"], remedy["commands"][0]) == (
        False,
        "portwright build native==1.0 --target win_amd64 --python 3.12",
    )
    assert not commands(why("native", target="macosx_14_0_arm64"))


def test_building_is_suggested_only_for_a_python_that_the_platform_has(releases):
    releases.sdist("native", "1.0", {"a.c": ""})
    assert not commands(why("native", target="win_arm64", python="3.10"))
    assert commands(why("native", target="win_arm64", python="3.11"))


def test_a_dependency_that_would_be_compiled_is_pinned_to_its_last_wheel(releases):
    releases.wheel("app", "1.0", requires=["dep"])
    releases.wheel("dep", "1.0", WIN)
    releases.wheel("dep", "2.0", LINUX)
    releases.sdist("dep", "2.0", {"a.c": ""})
    result = why("app")
    assert (codes(result), result.findings[0].chain) == (
        [("no-wheel-for-os", "error")],
        ("app 1.0", "dep"),
    )
    assert "python -m pip install app dep==1.0" in commands(result)


def test_the_chain_follows_the_targets_markers_and_extras(releases):
    releases.wheel(
        "app", "1.0", requires=["mid[gpu]; sys_platform == 'win32'", "app[x]; extra == 'y'"]
    )
    releases.wheel("mid", "1.0", requires=["leaf; extra == 'gpu'", "app"])
    releases.wheel("leaf", "1.0", LINUX)
    assert why("app").findings[0].chain == ("app 1.0", "mid[gpu] 1.0", "leaf")
    assert not why("app", target="linux_x86_64").findings
    assert not why("leaf; os_name == 'posix'").findings
    assert "Did you mean gpu?" in why("mid[gpuu]", target="linux_x86_64").findings[0].hint


def test_falling_back_or_dropping_an_extra_is_said(releases):
    releases.wheel("app", "1.0")
    releases.wheel("app", "2.0", requires=["plugin; extra == 'gpu'"])
    releases.wheel("plugin", "1.0", LINUX)
    result = why("app[gpu]")
    assert codes(result) == [("no-wheel-for-os", "error"), ("extra-dropped", "warning")]
    assert "app 1.0" in result.findings[1].message
    releases.wheel("user", "1.0", requires=["app[gpu]"])
    assert codes(why("user")) == [("old-release", "warning"), ("extra-dropped", "warning")]
    releases.wheel("app", "3.0", requires=["plugin"])
    assert codes(result := why("app")) == [("old-release", "warning")]
    assert "app 2.0, though 3.0 is available: app 3.0 needs plugin" in result.findings[0].message


def test_another_index_is_tried_only_when_named(releases, server, tmp_path):
    releases.wheel("lib", "1.0", LINUX)
    make_wheel(tmp_path / "other/lib", "lib", tag=WIN)
    result = why("lib", access=Access(other_indexes=["other"]))
    assert commands(result)[0] == "python -m pip install lib --extra-index-url other"


@pytest.fixture
def variants(releases):
    tag = "cp36-none-manylinux2010_x86_64"
    labels = ("0.1.63+cuda102", "0.1.64+cuda102", "0.1.64+cuda111", "0.1.65+cuda111", "0.1.65")
    return releases.page("releases.html", *(("demolib", version, tag) for version in labels))


@pytest.mark.slow
def test_cuda_variants_on_a_flat_page(variants):
    def ask(**options):
        return why(
            "demolib",
            target="linux_x86_64",
            python="3.6",
            access=Access(find_links=[variants]),
            **options,
        )

    result = ask(cuda="10.2")
    assert [row["versions"] for row in result.details["variants"]] == [
        ["0.1.64+cuda102", "0.1.63+cuda102"]
    ]
    assert commands(result)[0] == f"python -m pip install demolib==0.1.64+cuda102 -f {variants}"
    assert commands(ask(cuda="none"))[0].startswith("python -m pip install demolib===0.1.65 ")
    assert codes(ask(cuda="9.0"))[0] == ("no-cuda-build", "error")
    result = ask(driver="440.100", gpus=["7.5"])
    assert codes(result) == [("driver-too-old", "error")]
    assert {row["built_for"]: row["runs"] for row in result.details["variants"]} == {
        "CUDA 11.1": False,
        "CUDA 10.2": True,
        "the CPU": True,
    }
    assert "demolib==0.1.64+cuda102" in commands(result)[0]
    assert codes(ask(cuda="10.2", gpus=["8.6"]))[0] == ("gpu-unsupported", "error")


@pytest.mark.compiled
def test_a_real_old_pip_fails_as_told_and_the_commands_work(
    old_python, variants, releases, tmp_path
):
    result = report("why", "demolib", "--cuda", "10.2", "-f", variants, "--python", old_python)
    assert (result["codes"], result["target"]["pip"]) == (["pip-too-old"], "9.0.1")
    assert "manylinux2010" in result["findings"][0]["message"]
    upgrade, install = result["remedies"][0]["commands"]
    assert upgrade == f"{old_python} -m pip install --upgrade pip"
    install += " --no-index --target site"
    failed = subprocess.run(install, shell=True, capture_output=True, text=True, check=False)
    answer = report(
        "why", "--python", old_python, "-f", variants, input=failed.stdout + failed.stderr
    )
    assert answer["codes"] == ["machine-guessed", "pip-too-old"]
    subprocess.check_call(f"PYTHONPATH={old_python.parents[1]}/new-pip {install}", shell=True)
    assert (tmp_path / "site/demolib-0.1.64+cuda102.dist-info").is_dir()


@pytest.mark.slow
def test_variants_by_name_extra_or_dependency(releases):
    for name in ("gpulib-cuda11x", "gpulib-cuda12x", "nvidia-cuda-runtime-cu12", "plugin"):
        releases.wheel(name.replace("-", "_"), "12.4.1", WIN)
    releases.wheel("app", "1.0", requires=["plugin; extra == 'cuda12'"])
    releases.wheel("deep", "1.0", WIN, requires=["nvidia-cuda-runtime-cu12==12.4.1"])
    releases.wheel("deep", "2.0", WIN, requires=["nvidia-cuda-runtime==13.0.1"])
    assert commands(why("gpulib", cuda="12.4"))[0].endswith(" gpulib-cuda12x==12.4.1")
    assert commands(why("gpulib_cuda11x", cuda="12.4"))[0].endswith(" gpulib-cuda12x==12.4.1")
    releases.wheel("net", "1.0", WIN)
    releases.wheel("cuda_toolkit", "12.9")
    releases.wheel("net_gpu", "1.0", WIN, requires=["cuda-toolkit~=12.0; extra == 'cuda'"])
    assert commands(why("net", cuda="12.9"))[0].endswith(' "net-gpu[cuda]==1.0"')
    assert commands(why("app", cuda="12"))[0].endswith(' "app[cuda12]==1.0"')
    assert commands(why("app", driver="560"))[0].endswith(' "app[cuda12]==1.0"')
    assert commands(why("deep", cuda="12.4"))[0].endswith(" deep==1.0")


def test_a_json_index_with_metadata_files_costs_no_wheel(releases, server):
    entry = {
        "filename": "lib-1.0-py3-none-any.whl",
        "url": "../f/lib-1.0-py3-none-any.whl",
        "hashes": {},
    }
    files = [{**entry, "core-metadata": True, "upload-time": "2020-01-02T03:04:05Z"}]
    server.pages["/lib/"] = "application/vnd.pypi.simple.v1+json", json.dumps({"files": files})
    server.pages[f"/f/{entry['filename']}.metadata"] = (
        "text/plain",
        "Metadata-Version: 2.1\nName: lib\nVersion: 1.0\n",
    )
    assert why("lib").details["packages"][0]["uploaded"] == "2020-01-02"


@pytest.mark.parametrize("ranges", [True, False])
def test_a_wheel_is_read_in_parts_if_the_server_allows(releases, server, tmp_path, ranges):
    server.ranges = ranges
    releases.wheel("lib", "1.0", requires=["absent"])
    assert codes(why("lib")) == [("unknown-package", "error")]
    assert bool(list(tmp_path.glob("cache/*/packages/*/*.whl"))) != ranges


def test_pages_are_cached_and_revalidated(releases, server, monkeypatch):
    releases.wheel("lib", "1.0")
    server.revalidates = True
    why("lib")
    server.requests.clear()
    assert versions(why("lib")) == {"lib": "1.0"}
    assert [path for path, _ in server.requests] == ["/lib/"]
    assert versions(why("lib", access=Access(offline=True))) == {"lib": "1.0"}
    assert len(server.requests) == 1


@pytest.mark.parametrize(
    ("fault", "code"),
    [
        (401, "unreachable"),
        (403, "unreachable"),
        (503, "unreachable"),
        ("cut", "unreachable"),
        (("text/html", "<h1>Sign in</h1><a href='/help'>Help</a>"), "bad-index"),
        (("application/json", '{"error": 1}'), "bad-index"),
        (("text/plain", "junk"), "bad-index"),
        (("text/html", ""), "bad-index"),
        (("text/html", "<body><div id=app></div><script src=a.js></script>"), "bad-index"),
    ],
)
def test_an_index_that_fails_is_never_a_missing_package(releases, server, fault, code):
    if isinstance(fault, tuple):
        server.pages["/lib/"] = fault
    else:
        server.faults += [fault] * 3
    with pytest.raises(Failure) as raised:
        why("lib")
    assert raised.value.finding.code == code


def test_a_find_links_page_that_is_absent_is_said_to_be(releases, server):
    with pytest.raises(Failure, match="nothing at"):
        why("lib", access=Access(find_links=[f"{server.url}/absent.html"]))


@pytest.mark.slow
def test_credentials_are_used_and_never_shown(releases, server, tmp_path):
    releases.wheel("lib", "1.0", WIN)
    url = server.url.replace("://", "://me:s3cret@")
    write_files(tmp_path, {"r.txt": f"-i {url}\nlib==2\nabsent", "bad.txt": f"lib @ @ {url}"})
    for args in (
        ["lib==2", "-i", url],
        ["-r", "r.txt"],
        ["-r", "bad.txt"],
        ["lib", "-i", url.replace("me:", "me:a/")],
        ["lib", "-i", url.replace("@", "#a@")],
        ["lib", "-f", f"{server.url}/x?token=s3cret", "--no-index"],
    ):
        for format_ in ("text", "json"):
            result = portwright(
                "why", *args, "--target", "win_amd64", "--python", "3.12", "--format", format_
            )
            assert result.returncode
            assert "s3cret" not in result.stdout + result.stderr
    assert server.requests[0][1].startswith("Basic ")


@pytest.mark.parametrize(
    ("args", "code"),
    [
        (["lib=1.0"], "bad-requirement"),
        (["-r", "absent.txt"], "missing-file"),
        (["lib", "--target", "windows"], "unknown-target"),
        (["lib", "--python", "2.7"], "unknown-python"),
        (["lib", "--pip", "new"], "bad-setting"),
        (["lib", "--driver", "12.4"], "bad-setting"),
        (["lib", "--gpu", "rtx"], "bad-setting"),
        (["lib", "--cuda", "latest"], "bad-setting"),
        ([], "bad-requirement"),
    ],
)
def test_bad_input(releases, args, code):
    answer = report("why", *args)
    assert (answer["exit"], answer["codes"]) == (2, [code])
