import pytest
from making import make_tar, make_wheel

from portwright import Access, Failure
from portwright.index.client import Index
from portwright.index.resolve import resolve
from portwright.model.target import Python, Target
from portwright.workflows.steps.access import open_context


@pytest.fixture
def publish(server, tmp_path):
    def publish_(*args, attributes="", **options):
        server.publish(make_wheel(tmp_path, *args, **options), attributes)

    return publish_


def chosen(context, *wanted, python="3.12", build=None):
    target = Target("win_amd64", Python.parse(python))
    wheels = resolve(Index(context), wanted, target, f"{target.python.version}.1", build)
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
    with pytest.raises(Failure, match="answered 500"):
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
