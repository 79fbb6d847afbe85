"""The commands of hooks."""

import subprocess

import pytest
from sample_projects import write_files

from portwright.host.hook_commands import Hook
from portwright.model.findings import Failure
from portwright.pythons.hook_installs import take_installs

FILES = {
    "needs.txt": "a  # why\n-r more/needs.txt\n",
    "more/needs.txt": "b>=2\n",
    "hashed.txt": f"a==1 --hash=sha256:{'0' * 64}\n",
    "pyproject.toml": '[dependency-groups]\nbase = ["a"]\ntest = [{include-group = "base"}, "b"]',
}


@pytest.mark.parametrize(
    ("given", "requirements", "commands"),
    [
        (["pip install a 'b>=2' && make", "pip install c"], ["a", "b>=2", "c"], ["make"]),
        (["python -m pip install -U a \\\n b", "pip install c # why"], ["a", "b", "c"], []),
        (["PIP_CONSTRAINT= pip install --only-binary :all: -q a"], ["a"], []),
        (["pip install -r needs.txt"], ["a", "b>=2"], []),
        ([r"pip install -r {project}\more\needs.txt"], ["b>=2"], []),
        (["pip install --group test"], ["a", "b"], []),
        (["cd more && pip install -r needs.txt"], [], ["cd more", "pip install -r needs.txt"]),
        (["pip install -r hashed.txt"], [], ["pip install -r hashed.txt"]),
        (["pip install --no-deps a"], [], ["pip install --no-deps a"]),
        (["if b; then\npip install a\nfi"], [], ["if b; then\npip install a\nfi"]),
        (["pip install 'a"], [], ["pip install 'a"]),
    ],
)
def test_a_plain_pip_install_is_taken_over(tmp_path, given, requirements, commands):
    hook = take_installs("before-build", given, tmp_path, write_files(tmp_path, FILES))
    assert (list(hook.requirements), list(hook.commands)) == (requirements, commands)


def test_an_install_that_may_fail_is_kept_apart(tmp_path):
    hook = take_installs("before-test", ["pip install a b || true"], tmp_path, tmp_path)
    assert (hook.requirements, hook.optional, hook.commands) == ([], [["a", "b"]], [])


@pytest.mark.parametrize(
    ("args", "cause"), [("-r absent.txt", "absent.txt, which"), ("--group docs", "group docs")]
)
def test_what_pip_would_not_find_is_named(tmp_path, args, cause):
    with pytest.raises(Failure, match=cause):
        take_installs(
            "before-test", [f"pip install {args}"], tmp_path, write_files(tmp_path, FILES)
        )


@pytest.mark.parametrize(
    ("commands", "code", "printed"),
    [
        (["cd /  # a comment", "pwd"], 0, "/"),
        (["false", "echo a; echo b"], 1, ""),
        (["(exit 3) && true", "echo a || true"], 3, ""),
        (["false && true\necho a"], 1, ""),
        (["false | cat; echo a"], 1, ""),
        (["false && true || echo a"], 0, "a"),
        (["[ -f /absent ] && echo a\necho b"], 0, "b"),
        (["cat <<END\na && b; it's\nEND"], 0, "a && b; it's"),
        (["for a in 1 2; do\n echo $a\ndone"], 0, "1\n2"),
        (["printf '[%s]' {prefix}/a \"{prefix}\" '#{prefix}'"], 0, "[/p q/a][/p q][{prefix}]"),
        (
            ["set AB=1;2 && cd /d /", r"echo %AB% '%AB%' %CD% %NO% a\b.py"],
            0,
            "1;2 %AB% / %NO% a/b.py",
        ),
    ],
)
def test_they_share_a_shell_and_stop_at_the_first_failure(commands, code, printed):
    command = Hook("before-all", commands).command({"prefix": "/p q"})
    result = subprocess.run(command, capture_output=True, text=True, check=False)
    assert (result.returncode, result.stdout.strip()) == (code, printed)
