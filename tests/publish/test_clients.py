"""Published sites, as real installers, a real index server and a real browser see them."""

import json
import os
import subprocess
import sys
from pathlib import Path

import pytest
from local_index import index_server
from run_cli import portwright, report, wait_until
from sample_projects import make_wheel, module_source

from portwright import publish_site
from portwright.index.conda import channel_url, conda_environment
from portwright.workflows.shared.context import open_context

VARIANTS = {"cpu": "1.0", "cu129": "1.0+cu129", "cu130": "1.0+cu130"}


def variants(tag="py3-none-any"):
    for version in VARIANTS.values():
        make_wheel(Path("in"), version=version, tag=tag, files={"demo.py": f"print({version!r})"})


def tools(*specs):
    with open_context(None) as context:
        return conda_environment(context, specs, None, None)


@pytest.mark.installer
@pytest.mark.parametrize("installer", [["pip"], ["uv", "pip"]])
def test_pip_and_uv_install_the_variant_that_is_asked_for(server, installer):
    variants()
    publish_site("in", to="site")
    flat = ["--no-index", "--find-links", f"{server.url}/links.html"]
    asked = [(["demo", "--index-url", f"{server.url}/{k}/"], v) for k, v in VARIANTS.items()]
    asked += [(["demo===1.0", *flat], "1.0"), (["demo==1.0+cu129", *flat], "1.0+cu129")]
    for number, (options, version) in enumerate(asked):
        install = [
            sys.executable,
            "-m",
            *installer,
            "install",
            "--no-cache-dir",
            f"--target={number}",
        ]
        subprocess.check_call([*install, *options])
        assert repr(version) in Path(f"{number}/demo.py").read_text()


@pytest.mark.wine
def test_windows_pip_installs_the_variant_that_is_asked_for(server):
    variants("cp312-cp312-win_amd64")
    publish_site("in", to="site")
    script = "import subprocess, sys; subprocess.check_call([sys.executable, *sys.argv[1:]])\n"
    script += "import importlib; importlib.invalidate_caches(); import demo"
    install = ["-m", "pip", "install", "-q", "demo", "--index-url", f"{server.url}/cu129/"]
    ran = portwright(
        "run", "--with", "pip", "--env=no_proxy=127.0.0.1", "python", "-c", script, *install
    )
    assert ran.stdout.strip() == "1.0+cu129"


@pytest.mark.wine
def test_micromamba_makes_a_windows_environment_in_which_it_imports(server, compile_dll, tmp_path):
    files = {"demo/__init__.py": "from demo.core import answer\ndef main(): print(answer())"}
    files["demo/core.pyd"] = compile_dll("core.pyd", module_source("core")).read_bytes()
    requires = ["six>=1.16; os_name == 'nt'", "absent; os_name == 'posix'"]
    for version in ("1.0", "1.0+cu129"):
        info = f"demo-{version}.dist-info"
        own = {**files, f"{info}/entry_points.txt": "[console_scripts]\ndemo = demo:main\n"}
        make_wheel(
            Path("in"), version=version, tag="cp312-cp312-win_amd64", files=own, requires=requires
        )
    assert publish_site("in", to="site", conda=True).exit_code == 0
    with open_context(None) as context:
        channels = ["-c", f"{server.url}/conda", "-c", channel_url(context)]
    create = [tools("micromamba") / "bin/micromamba", "create", "-y", "--json", "--no-rc"]
    create += ["--root-prefix", tmp_path / "mamba", "--platform=win-64", "-p", tmp_path / "env"]

    def chosen(driver, *options, spec="demo"):
        env = {**os.environ, "CONDA_OVERRIDE_CUDA": driver, "no_proxy": "127.0.0.1"}
        printed = subprocess.check_output([*create, *channels, *options, spec], env=env)
        return {row["name"]: row["build"] for row in json.loads(printed)["actions"]["LINK"]}

    assert chosen("12.4", "--dry-run")["demo"] == "py312_cu129_129"
    assert '"demo=1.0=*_cpu_*"' in Path("site/index.html").read_text()
    assert chosen("11.8", "--dry-run")["demo"] == "py312_cpu_0"
    installed = chosen("12.4", spec="demo=1.0=*_cpu_*")
    assert installed["demo"] == "py312_cpu_0" and {"six", "python_abi"} <= installed.keys()
    assert (
        portwright("run", "env/python.exe", "-c", "import demo; demo.main()").stdout.strip() == "42"
    )
    assert portwright("run", "env/Scripts/demo.exe").stdout.strip() == "42"


@pytest.mark.installer
@pytest.mark.parametrize("prefix", ["TWINE", "UV_PUBLISH"])
def test_uploading_to_a_real_server(prefix, monkeypatch):
    variants()
    for name in ("USERNAME", "PASSWORD"):
        monkeypatch.setenv(f"{prefix}_{name}", "anyone")
    with index_server(Path("stored")) as url:
        command = ["publish", "in", "--upload", "--repository-url", url]
        first = report(*command, "--index-url", f"{url}/simple")
    assert [path.name for path in Path("stored").iterdir()] == first["published"]["uploaded"]
    assert first["published"]["uploaded"] == ["demo-1.0-py3-none-any.whl"]
    assert [s["reason"].endswith("Variants stay on the site.") for s in first["skipped"]] == [
        True
    ] * 2
    assert report(*command, "--no-index")["codes"] == ["not-tested", "upload-failed"]


@pytest.mark.compiled
@pytest.mark.parametrize("scripts", [True, False])
def test_the_front_page_in_a_browser(server, scripts):
    from selenium import webdriver

    variants("cp312-cp312-win_amd64")
    summary = "<script>document.title = 'ran'</script>"
    metadata = f"Name: demo\nVersion: 1.1\nSummary: {summary}"
    make_wheel(Path("in"), version="1.1", tag="cp311-abi3-manylinux_2_28_x86_64", metadata=metadata)
    publish_site("in", to="site", url=None if scripts else server.url, conda=True)
    prefix = tools("firefox", "geckodriver", "gtk3", "alsa-lib", "xorg-libx11")
    options = webdriver.FirefoxOptions()
    options.binary_location = str(prefix / "bin/FirefoxApp/firefox")
    options.add_argument("--headless")
    options.set_preference("javascript.enabled", scripts)
    env = {**os.environ, "LD_LIBRARY_PATH": str(prefix / "lib")}
    service = webdriver.FirefoxService(str(prefix / "bin/geckodriver"), env=env)
    with webdriver.Firefox(options, service) as browser:
        # Firefox's window can't be as narrow as a phone, but a frame can.
        Path("site/phone.html").write_text('<iframe src="." width="360" height="900"></iframe>')
        browser.get(f"{server.url}/phone.html")
        browser.switch_to.frame(0)

        def answer(*labels):
            for label in labels:
                browser.find_element("xpath", f"//label[.='{label}']").click()
            (shown,) = [
                e for e in browser.find_elements("class name", "answer") if e.is_displayed()
            ]
            return shown.text.splitlines()[0]

        assert answer() == f'pip install "demo==1.0" --extra-index-url {server.url}/cpu/'
        assert answer("CUDA 12.9").endswith(f'1.0+cu129" --extra-index-url {server.url}/cu129/')
        assert answer("Linux x86-64").startswith("There is no build")
        assert '"demo==1.1"' in answer("CPU", "3.14")
        assert summary in browser.find_element("tag name", "main").text
        assert answer("uv") == f'uv pip install "demo==1.1" --extra-index-url {server.url}/cpu/'
        conda = f'conda install -c {server.url}/conda -c conda-forge "demo=1.0=*_cu130_*"'
        assert answer("conda", "Windows x64", "3.12", "CUDA 13.0") == conda
        assert answer("3.13").startswith("There is no conda package")
        assert browser.execute_script("return document.documentElement.scrollWidth") <= 360
        if scripts:
            browser.switch_to.default_content()
            use_a_site_of_200_projects(browser, server)


def use_a_site_of_200_projects(browser, server):
    from selenium.webdriver import Keys

    for number in range(200):
        make_wheel(Path("many"), f"lib_{number:03}")
    publish_site("many", to="site/many")
    browser.get(f"{server.url}/many/#lib-150")

    def shown(selector):
        script = (
            "return [...document.querySelectorAll(arguments[0])].filter(e => e.checkVisibility())"
        )
        return browser.execute_script(script, selector)

    assert ["lib-150" in pre.text for pre in shown("pre")] == [True]
    assert len(shown(".project")) == 200
    (note,) = shown(".chosen")
    assert note.text == "For Any system, Python 3.12. Change"
    note.find_element("tag name", "a").click()
    assert [each.get_attribute("id") for each in shown(".project")] == ["lib-150"]
    (search,) = shown("input[type=search]")
    search.clear()
    search.send_keys("LIB_042")
    assert [each.get_attribute("id") for each in shown(".project")] == ["lib-042"]
    for installer, start in (("pip", "pip"), ("uv", "uv pip")):
        browser.find_element("xpath", f"//label[.='{installer}']").click()
        (button,) = shown("button")
        button.click()
        wait_until(lambda button=button: button.text == "Copied", 20)
        search.send_keys(Keys.CONTROL, "a", "v")
        command = f'{start} install "lib-042==1.0" --extra-index-url {server.url}/many/cpu/'
        assert search.get_attribute("value") == command
        search.clear()
        search.send_keys("042")
