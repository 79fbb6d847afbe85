"""Source trees that come from git, with enough history for version plugins to read."""

from __future__ import annotations

import os
import shutil
from pathlib import Path
from urllib.parse import parse_qs, urlsplit

from portwright.host.context import Context
from portwright.host.credentials import redact
from portwright.host.folders import remove_tree
from portwright.host.hashes import digest
from portwright.host.network import offline_failure
from portwright.host.process import Completed, capture, last_lines
from portwright.model.findings import Failure

# Inside a git hook these are set, and would point every command at the user's repository.
_REPOSITORY_VARIABLES = ("GIT_DIR", "GIT_WORK_TREE", "GIT_INDEX_FILE", "GIT_COMMON_DIR")


def git(*args: str | Path, cwd: Path, stdin: bytes = b"", **variables: str) -> Completed:
    """Run git with no prompts and untranslated output. `variables` are added to its environment."""
    env = {name: value for name, value in os.environ.items() if name not in _REPOSITORY_VARIABLES}
    env |= {"GIT_TERMINAL_PROMPT": "0", "GIT_OPTIONAL_LOCKS": "0", "LC_ALL": "C", **variables}
    # Without these git waits for ever on a server that stalls or trickles. A server may rightly
    # spend minutes on packing a large repository.
    env = {"GIT_HTTP_LOW_SPEED_LIMIT": "500", "GIT_HTTP_LOW_SPEED_TIME": "300", **env}
    return capture(["git", *args], cwd=cwd, env=env, stdin=stdin)


def repository_of(folder: Path) -> Path | None:
    """Return the top of the git work tree that tracks files in this folder, if there is one."""
    if not shutil.which("git"):
        return None
    tracked = git("ls-files", cwd=folder)
    if tracked.code or not tracked.stdout:
        return None
    return Path(os.fsdecode(git("rev-parse", "--show-toplevel", cwd=folder).stdout.rstrip(b"\n")))


def tracked_files(repository: Path) -> list[str]:
    """List a repository's tracked files, with those of its submodules."""
    listed = git("ls-files", "-z", "--recurse-submodules", cwd=repository).stdout
    return [os.fsdecode(name) for name in listed.split(b"\0") if name]


def tracked_in(folder: Path) -> set[str]:
    """List the tracked files under a folder, without running a program from git's config."""
    if not shutil.which("git"):
        return set()
    listed = git("-c", "core.fsmonitor=false", "ls-files", "-z", cwd=folder).stdout
    return {os.fsdecode(name) for name in listed.split(b"\0") if name}


def ignored_in(folder: Path) -> list[str]:
    """List what git ignores under a folder, except in submodules. A whole folder is one entry."""
    options = ("--others", "--ignored", "--exclude-standard", "--directory")
    listed = git("-c", "core.fsmonitor=false", "ls-files", "-z", *options, cwd=folder).stdout
    names: list[str] = []
    for name in sorted(os.fsdecode(name) for name in listed.split(b"\0") if name):
        # Of a folder that holds only ignored files, git lists both the folder and the files.
        if not (names and names[-1].endswith("/") and name.startswith(names[-1])):
            names.append(name)
    return names


def share_history(repository: Path, tree: Path) -> None:
    """Create `tree` with a .git that shares the repository's objects, and no files checked out."""
    if git("clone", "-q", "--shared", "--no-checkout", "--", repository, tree, cwd=repository).code:
        remove_tree(tree / ".git")
    else:
        git("read-tree", "HEAD", cwd=tree)


def split_url(source: str) -> tuple[str, str | None, str]:
    """Split git+URL@REF#subdirectory=PATH into the URL, the ref and the subdirectory."""
    try:
        parts = urlsplit(source.removeprefix("git+"))
    except ValueError as error:
        message = redact(f"{source} is not a valid URL.")
        raise Failure("bad-address", message, "Write it as git+URL@REF.") from error
    path, _, ref = parts.path.partition("@")
    subdirectory = parse_qs(parts.fragment).get("subdirectory", ["."])[0]
    base = f"{parts.scheme}://{parts.netloc}" if parts.scheme else ""
    return base + path, ref or None, subdirectory


def _clone(url: str, ref: str | None, tree: Path) -> None:
    """Clone a repository with its submodules, and check out `ref`."""

    def run(*args: str | Path, cwd: Path = tree) -> None:
        result = git(*args, cwd=cwd)
        if result.code:
            raise Failure(
                "git-failed",
                redact(f"Could not get {url}" + (f" at {ref}." if ref else ".")),
                "Check the URL, the branch, tag or commit, and your access to it.",
                excerpt=redact(last_lines(result.text, 4)),
            )

    run("clone", "-q", "--filter=blob:none", "--", url, tree, cwd=Path.cwd())
    # A ref that the clone doesn't have, or that would be read as an option, is fetched by name.
    if ref and (ref.startswith("-") or git("checkout", "-q", ref, "--", cwd=tree).code):
        run("fetch", "-q", "--", "origin", ref)
        run("checkout", "-q", "FETCH_HEAD")
    run("submodule", "-q", "update", "--init", "--recursive")
    # The tree is kept in the cache, and submodules with relative URLs have inherited the login.
    if redact(url) != url:
        for config in filter(Path.is_file, (tree / ".git").rglob("config")):
            config.write_bytes(os.fsencode(redact(os.fsdecode(config.read_bytes()))))


def fetch_repository(context: Context, url: str, ref: str | None, tree: Path) -> None:
    """Check out a repository. The latest checkout of each remote one is kept for --offline."""
    if url.startswith("file:") or "://" not in url:
        _clone(url, ref, tree)
        return
    name = digest(url, ref or "")
    if not context.network.offline:
        _clone(url, ref, tree)
    with context.cache.lock("git", name), context.cache.scratch() as scratch:
        cached = context.cache.path("git", name)
        if not context.network.offline:
            shutil.copytree(tree, scratch / "new", symlinks=True)
            if cached.exists():
                cached.rename(scratch / "old")
            (scratch / "new").rename(cached)
            context.cache.has_grown = True
        elif cached.exists():
            shutil.copytree(cached, tree, symlinks=True)
        else:
            raise offline_failure(redact(url))
