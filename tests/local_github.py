"""Run a workflow's jobs on this machine: its real shell steps, with stand-ins for GitHub.

The remote is a bare repository, and Pages and release assets are folders of a local HTTP server.
"""

import json
import os
import re
import shutil
import subprocess
import sys
import sysconfig
import tempfile
import venv
from pathlib import Path

import pip
import yaml
from sample_projects import write_files

REPOSITORY = "owner/demo"
# It does what the gh calls of the workflow do, and fails on any other.
GH = """\
    #!/bin/bash -e
    release="$SERVED/$GH_REPO/releases/download/$3"
    case "$1 $2" in
      "auth setup-git") ;;
      "release view") test -d "$release" ;;
      "release create" | "release upload")
        mkdir -p "$release"
        for file in "${@:4}"; do
          [[ $file = --* ]] && continue
          name=$(basename "$file" | tr "${RENAMED:-/}" .)
          test ! -e "$release/$name"
          cp "$file" "$release/$name"
        done ;;
      "api repos/$GH_REPO/pages") test "$PAGES" != off; echo "$GITHUB_SERVER_URL/pages/" ;;
      "api --method")
        test "$3 $4" = "POST repos/$GH_REPO/pages/builds"
        [ "$PAGES" = broken ] && exit
        rm -rf "$SERVED/pages"
        git clone -q -b gh-pages "$REMOTE" "$SERVED/pages" ;;
      *) exit 64 ;;
    esac
"""


def git(*args, cwd="."):
    options = ["-c", "user.name=test", "-c", "user.email=test@example.invalid"]
    options += ["-c", "protocol.file.allow=always"]
    return subprocess.check_output(["git", *options, *map(str, args)], cwd=cwd, text=True)


def commit(folder, files, branch="main"):
    write_files(Path(folder), files)
    git("init", "-q", "-b", branch, cwd=folder)
    git("add", "-A", cwd=folder)
    git("commit", "-q", "--allow-empty", "-m", "Change", cwd=folder)


def evaluate(expression, contexts):
    """Evaluate as much of GitHub's expression language as the workflow uses."""

    def translate(token):
        text = token[0]
        if text[0] == "'" or text == "!=":
            return text
        if text in ("&&", "||", "!"):
            return {"&&": " and ", "||": " or ", "!": " not "}[text]
        value = contexts
        for key in text.split("."):
            value = value[key]
        return repr(value)

    code = re.sub(r"'[^']*'|!=|&&|\|\||!|[a-z]+(?:\.[\w-]+)+", translate, expression)
    return eval(code.strip(), {"fromJSON": json.loads, "cancelled": lambda: False})


def expand(value, contexts):
    return re.sub(r"\$\{\{(.*?)\}\}", lambda found: str(evaluate(found[1], contexts)), str(value))


def holds(condition, contexts):
    return bool(evaluate(condition.removeprefix("${{").removesuffix("}}"), contexts))


class StepFailed(Exception):
    pass


class LocalGitHub:
    def __init__(self, project, server):
        self.root = Path("github").absolute()
        self.remote = self.root / "remote.git"
        self.artifacts = self.root / "artifacts"
        self.workflow = yaml.safe_load((project / ".github/workflows/portwright.yml").read_text())
        self.outputs = {}
        self.output = ""
        self.upload_url = None
        git("clone", "-q", "--bare", project, self.remote)
        programs = {
            "gh": GH,
            "pipx": '#!/bin/sh\ntest "$1" = install -a -n "$2"',
            "portwright": f'#!/bin/sh\nexec "{sys.executable}" -m portwright "$@"',
            "sleep": "#!/bin/sh",
        }
        for program in write_files(self.root / "bin", programs).iterdir():
            program.chmod(0o755)
        self.env = {
            **os.environ,
            "PATH": f"{self.root / 'bin'}:{os.environ['PATH']}",
            "GITHUB_SERVER_URL": server.url,
            "RUNNER_OS": "Linux",
            "no_proxy": "127.0.0.1",
            "SERVED": str(server.folder),
            "REMOTE": str(self.remote),
            "PAGES": "on",
        }

    def contexts(self, event, tag):
        github = {"event_name": event, "ref_type": "tag" if tag else "branch"}
        github |= {"ref_name": tag or "main", "repository": REPOSITORY, "token": "none"}
        # A job that fails raises StepFailed, and one that a test leaves out counts as passed.
        needs = {
            name: {"result": "success", "outputs": self.outputs.get(name, {})}
            for name in self.workflow["jobs"]
        }
        return {"github": github, "needs": needs, "vars": {"PORTWRIGHT_SOURCE": "portwright"}}

    def run(self, *names, event="push", tag=None):
        """Run some jobs, or all of them, and return the names of those that were not skipped."""
        ran = []
        for name in names or self.workflow["jobs"]:
            job, contexts = self.workflow["jobs"][name], self.contexts(event, tag)
            if not holds(job.get("if", "True"), contexts):
                continue
            matrix = job.get("strategy", {}).get("matrix", {"include": "${{ [{}] }}"})["include"]
            for index, row in enumerate(evaluate(matrix[3:-2], contexts)):
                contexts |= {"matrix": row, "strategy": {"job-index": index}, "steps": {}}
                self.run_job(job, contexts)
            outputs = job.get("outputs", {})
            self.outputs[name] = {key: expand(text, contexts) for key, text in outputs.items()}
            ran.append(name)
        return ran

    def run_job(self, job, contexts):
        home = Path(tempfile.mkdtemp(dir=self.root))
        work, temp = home / "work space", home / "temp"
        for folder in (work, temp):
            folder.mkdir()
        files = {
            name: home / name for name in ("GITHUB_OUTPUT", "GITHUB_ENV", "GITHUB_STEP_SUMMARY")
        }
        env = {**self.env, **files, "GITHUB_WORKSPACE": work, "RUNNER_TEMP": temp}
        env["GITHUB_REF_NAME"] = contexts["github"]["ref_name"]
        contexts |= {"env": env, "runner": {"temp": str(temp)}}

        def expanded(table):
            spelled = {k: json.dumps(v) if isinstance(v, bool) else v for k, v in table.items()}
            return {key: expand(value, contexts) for key, value in spelled.items()}

        def written(name):
            return dict(line.split("=", 1) for line in files[name].read_text().splitlines())

        env |= expanded(self.workflow["env"] | job.get("env", {}))
        for step in job["steps"]:
            if not holds(step.get("if", "True"), contexts):
                continue
            if "uses" in step:
                action = re.search(r"/(.*)@", step["uses"])[1].replace("-", "_")
                getattr(self, action)(expanded(step.get("with", {})), work, env)
                continue
            assert "${{" not in step["run"]
            for file in files.values():
                file.write_text("")
            result = subprocess.run(
                ["bash", "--noprofile", "--norc", "-eo", "pipefail", "-c", step["run"]],
                cwd=work,
                env=env | expanded(step.get("env", {})),
                stdout=subprocess.PIPE,
                stderr=subprocess.STDOUT,
                text=True,
                check=False,
            )
            self.output += result.stdout
            if result.returncode:
                raise StepFailed(f"{step.get('name', step['run'])}\n{result.stdout}")
            env |= written("GITHUB_ENV")
            contexts["steps"][step.get("id")] = {"outputs": written("GITHUB_OUTPUT")}

    # The stand-ins for actions.

    def checkout(self, given, work, env):
        submodules = ["--recurse-submodules"] if given.get("submodules") else []
        git("clone", "-q", *submodules, "-b", env["GITHUB_REF_NAME"], self.remote, work)

    def cache(self, given, work, env):
        """Portwright's cache is this machine's."""

    def setup_python(self, given, work, env):
        assert given["python-version"] == sysconfig.get_python_version()
        folder = work.with_name("python")
        venv.create(folder, symlinks=True)
        next(folder.glob("lib/*/site-packages")).joinpath("pip").symlink_to(pip.__path__[0])
        env["PATH"] = f"{folder / 'bin'}:{env['PATH']}"

    def upload_artifact(self, given, work, env):
        assert any((work / given["path"]).iterdir())
        hidden = None if given.get("include-hidden-files") else shutil.ignore_patterns(".*")
        shutil.copytree(work / given["path"], self.artifacts / given["name"], ignore=hidden)

    def download_artifact(self, given, work, env):
        def copy_new(source, target):
            assert not Path(target).exists()  # on GitHub, the two would be written at once
            shutil.copy(source, target)

        artifacts = list(self.artifacts.glob(given.get("name") or given["pattern"]))
        assert artifacts
        for each in artifacts:
            shutil.copytree(each, work / given["path"], copy_function=copy_new, dirs_exist_ok=True)

    def gh_action_pypi_publish(self, given, work, env):
        upload = ["upload", "-u", "anyone", "-p", "anyone", "--repository-url", self.upload_url]
        subprocess.check_call(
            [sys.executable, "-m", "twine", *upload, *work.glob("dist/*")], env=env
        )
