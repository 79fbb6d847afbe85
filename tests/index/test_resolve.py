"""Resolving the requirements of build and test environments."""

import pytest
from sample_projects import make_tar, make_wheel

from portwright import Access, Failure, explain_install
from portwright.index.client import Index
from portwright.index.resolve import resolve
from portwright.model.target import Python, Target
from portwright.workflows.shared.context import open_context


@pytest.fixture
def publish(server, tmp_path):
    def publish_(*args, attributes="", **options):
        server.publish(make_wheel(tmp_path, *args, **options), attributes)

    return publish_


def chosen(context, *wanted, python="3.12", build=None, links=()):
    target = Target("win_amd64", Python.parse(python))
    wheels = resolve(Index(context, *links), wanted, target, f"{target.python.version}.1", build)
    return sorted(wheel.path.name.removesuffix(".whl") for wheel in wheels)


def test_markers_and_extras_are_the_targets(context, publish):
    needs = ["win; os_name == 'nt'", "unix; sys_platform == 'linux'", "more; extra == 'all'"]
    publish("app", requires=needs)
    publish("win")
    publish("more")
    assert chosen(context, "app") == ["app-1.0-py3-none-any", "win-1.0-py3-none-any"]
    assert "more-1.0-py3-none-any" in chosen(context, "app[all]")


def test_the_most_specific_tag_wins(context, publish):
    for tag in ("py3-none-any", "cp314-cp314t-win_amd64", "cp310-abi3-win_amd64"):
        publish("lib", tag=tag)
    publish("lib", "2.0", tag="cp314-cp314-linux_x86_64")
    assert chosen(context, "lib", python="3.14") == ["lib-1.0-cp310-abi3-win_amd64"]
    assert chosen(context, "lib", python="3.14t") == ["lib-1.0-cp314-cp314t-win_amd64"]


def test_unfit_releases_are_passed_over(context, publish):
    publish("lib", "1.0")
    publish("lib", "2.0", attributes='data-yanked="broken"')
    publish("lib", "3.0", attributes='data-requires-python="&gt;=3.13"')
    publish("lib", "4.0a1")
    assert chosen(context, "lib") == ["lib-1.0-py3-none-any"]
    assert chosen(context, "lib==2.0") == ["lib-2.0-py3-none-any"]


def wheel_for_python(folder, name, version, requires_python, **options):
    """Make a wheel whose Requires-Python is only in its own metadata."""
    metadata = f"Name: {name}\nVersion: {version}\nRequires-Python: {requires_python}"
    return make_wheel(folder, name, version, metadata=metadata, **options)


@pytest.mark.parametrize("requirement", ["lib", "lib[more]", "app"])
@pytest.mark.parametrize(("python", "version"), [("3.12", "1.0"), ("3.13", "2.0")])
def test_requires_python_in_find_links_counts_as_it_does_for_why(
    context, tmp_path, requirement, python, version
):
    links = tmp_path / "links"
    for release, requires_python in (("1.0", ">=3.8"), ("2.0", ">=3.13")):
        wheel_for_python(links, "lib", release, requires_python, requires=["x; extra == 'more'"])
        make_wheel(links, "app", release, requires=[f"lib=={release}"])
    make_wheel(links, "x")
    wheels = chosen(context, requirement, python=python, links=[links])
    assert f"lib-{version}-py3-none-any" in wheels
    access = Access(no_index=True, find_links=[links])
    answer = explain_install(requirement, target="win_amd64", python=python, access=access)
    assert sorted(row["file"].removesuffix(".whl") for row in answer.details["packages"]) == wheels


def test_a_requires_python_that_nothing_meets_is_named(context, tmp_path):
    wheel_for_python(tmp_path / "links", "lib", "2.0", ">=3.13")
    with pytest.raises(Failure, match=r"Python>=3\.13 \(needed by lib\)") as caught:
        chosen(context, "lib", links=[tmp_path / "links"])
    assert (caught.value.finding.code, caught.value.exit_code) == ("unmet-requirement", 1)


def test_an_older_sdist_is_built_when_requires_python_rules_out_every_wheel(context, tmp_path):
    links = tmp_path / "links"
    wheel_for_python(links, "lib", "2.0", ">=3.13")
    sdists = [make_tar(links / f"lib-{v}.tar.gz", {"setup.py": ""}) for v in ("1.0", "2.0")]
    built = []

    def build(sdist, target):
        built.append(sdist)
        return make_wheel(tmp_path, "lib", "1.0")

    assert chosen(context, "lib", build=build, links=[links]) == ["lib-1.0-py3-none-any"]
    assert built == [str(sdists[0])]


def test_a_wheel_given_by_path_is_used_whatever_its_requires_python(context, tmp_path):
    wheel = wheel_for_python(tmp_path, "lib", "2.0", ">=3.13")
    assert chosen(context, str(wheel)) == ["lib-2.0-py3-none-any"]


def test_only_the_chosen_wheels_are_downloaded(context, server, publish):
    publish("app", requires=["lib", "other>=1"])
    publish("other", requires=["lib<2"])
    publish("lib", "1.0")
    publish("lib", "2.0")
    chosen(context, "app")
    names = ("app", "lib", "other")
    expected = [f"/{n}/{file}" for n in names for file in ("", f"{n}-1.0-py3-none-any.whl")]
    assert sorted(path for path, _ in server.requests) == expected


def test_a_conflict_is_backtracked(context, publish):
    publish("app", "2.0", requires=["lib>=2"])
    publish("app", "1.0", requires=["lib"])
    publish("lib", "1.0")
    publish("lib", "2.0")
    assert chosen(context, "app", "lib<2") == ["app-1.0-py3-none-any", "lib-1.0-py3-none-any"]


def test_a_given_wheel_beats_the_index(context, publish, tmp_path):
    publish("app", requires=["lib"])
    publish("lib", "9.0")
    own = make_wheel(tmp_path / "own", "lib")
    assert "lib-1.0-py3-none-any" in chosen(context, "app", str(own))


def test_an_sdist_is_built_only_when_no_wheel_fits(context, server, publish, tmp_path):
    server.publish(make_tar(tmp_path / "lib-2.0.tar.gz", {"setup.py": ""}))
    publish("lib", "1.0")
    assert chosen(context, "lib") == ["lib-1.0-py3-none-any"]
    built = chosen(context, "lib>1", build=lambda sdist, target: make_wheel(tmp_path, "lib", "2.0"))
    assert built == ["lib-2.0-py3-none-any"]


def test_what_is_missing_is_named_with_who_needs_it(context, publish):
    publish("app", requires=["lib>=2"])
    with pytest.raises(Failure, match=r"lib>=2 \(needed by app\) for cp312-win_amd64"):
        chosen(context, "app")


def test_offline_uses_what_was_fetched_and_nothing_else(context, server, publish):
    publish("lib", "1.0")
    publish("lib", "2.0")
    chosen(context, "lib<2")
    server.requests.clear()
    with open_context(Access(index_url=server.url, offline=True)) as offline:
        assert chosen(offline, "lib") == ["lib-1.0-py3-none-any"]
        with pytest.raises(Failure, match="--offline"):
            chosen(offline, "other")
    assert server.requests == []


def test_an_index_that_is_down_is_not_a_missing_package(context, server):
    server.faults += [500] * 3
    with pytest.raises(Failure, match="returned 500"):
        chosen(context, "lib")


def test_a_wheels_extras_and_a_git_requirement(context, tmp_path):
    app = make_wheel(tmp_path, "app", requires=["lib @ git+file:///lib ; extra == 'all'"])
    asked = []
    found = chosen(
        context,
        f"{app}[all]",
        build=lambda url, _: asked.append(url) or make_wheel(tmp_path, "lib"),
    )
    assert (found, asked) == (["app-1.0-py3-none-any", "lib-1.0-py3-none-any"], ["git+file:///lib"])
