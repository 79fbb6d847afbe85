"""Source trees that come from git, with enough history for version plugins to read."""

from __future__ import annotations

import os
import shutil
from pathlib import Path
from urllib.parse import parse_qs, urlsplit

from portwright.host.cache import digest, remove_tree
from portwright.host.context import Context
from portwright.host.credentials import redact
from portwright.host.network import offline_failure
from portwright.host.process import Completed, capture, last_lines
from portwright.model.findings import Failure

# Set inside a git hook, these would turn every command onto the user's repository.
_LOCATING = ("GIT_DIR", "GIT_WORK_TREE", "GIT_INDEX_FILE", "GIT_COMMON_DIR")


def git(*args: str | Path, cwd: Path, stdin: bytes = b"", **variables: str) -> Completed:
    env = {name: value for name, value in os.environ.items() if name not in _LOCATING}
    env |= {"GIT_TERMINAL_PROMPT": "0", "GIT_OPTIONAL_LOCKS": "0", "LC_ALL": "C", **variables}
    # Without these git waits for ever on a server that stalls or trickles. A server may rightly
    # spend minutes on packing a large repository.
    env = {"GIT_HTTP_LOW_SPEED_LIMIT": "500", "GIT_HTTP_LOW_SPEED_TIME": "300", **env}
    return capture(["git", *args], cwd=cwd, env=env, stdin=stdin)


def repository_of(folder: Path) -> Path | None:
    """The top of the work tree that tracks files in this folder."""
    if not shutil.which("git"):
        return None
    tracked = git("ls-files", cwd=folder)
    if tracked.code or not tracked.stdout:
        return None
    return Path(os.fsdecode(git("rev-parse", "--show-toplevel", cwd=folder).stdout.rstrip(b"\n")))


def tracked_files(repository: Path) -> list[str]:
    listed = git("ls-files", "-z", "--recurse-submodules", cwd=repository).stdout
    return [os.fsdecode(name) for name in listed.split(b"\0") if name]


def tracked_in(folder: Path) -> set[str]:
    """The tracked files under a folder, with nothing run that its repository configures."""
    if not shutil.which("git"):
        return set()
    listed = git("-c", "core.fsmonitor=false", "ls-files", "-z", cwd=folder).stdout
    return {os.fsdecode(name) for name in listed.split(b"\0") if name}


def ignored_in(folder: Path) -> list[str]:
    """List what git ignores under a folder, but not within submodules. A folder stands for all."""
    options = ("--others", "--ignored", "--exclude-standard", "--directory")
    listed = git("-c", "core.fsmonitor=false", "ls-files", "-z", *options, cwd=folder).stdout
    names: list[str] = []
    for name in sorted(os.fsdecode(name) for name in listed.split(b"\0") if name):
        # Of a folder that holds only ignored files, git lists both the folder and the files.
        if not (names and names[-1].endswith("/") and name.startswith(names[-1])):
            names.append(name)
    return names


def lend_history(repository: Path, tree: Path) -> None:
    """Give an empty folder a .git of its own that borrows the repository's objects."""
    if git("clone", "-q", "--shared", "--no-checkout", "--", repository, tree, cwd=repository).code:
        remove_tree(tree / ".git")
    else:
        git("read-tree", "HEAD", cwd=tree)


def split_url(source: str) -> tuple[str, str | None, str]:
    """git+URL@REF#subdirectory=PATH as its three parts."""
    try:
        parts = urlsplit(source.removeprefix("git+"))
    except ValueError as error:
        message = redact(f"{source} is not an address that can be used.")
        raise Failure("bad-address", message, "Write it as git+URL@REF.") from error
    path, _, ref = parts.path.partition("@")
    subdirectory = parse_qs(parts.fragment).get("subdirectory", ["."])[0]
    base = f"{parts.scheme}://{parts.netloc}" if parts.scheme else ""
    return base + path, ref or None, subdirectory


def _clone(url: str, ref: str | None, tree: Path) -> None:
    def run(*args: str | Path, cwd: Path = tree) -> None:
        if (result := git(*args, cwd=cwd)).code:
            raise Failure(
                "git-failed",
                redact(f"Could not get {url}" + (f" at {ref}." if ref else ".")),
                "Check the address, the branch, tag or commit, and your access to it.",
                excerpt=redact(last_lines(result.text, 4)),
            )

    run("clone", "-q", "--filter=blob:none", "--", url, tree, cwd=Path.cwd())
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
        kept = context.cache.path("git", name)
        if not context.network.offline:
            shutil.copytree(tree, scratch / "new", symlinks=True)
            if kept.exists():
                kept.rename(scratch / "old")
            (scratch / "new").rename(kept)
            context.cache.has_grown = True
        elif kept.exists():
            shutil.copytree(kept, tree, symlinks=True)
        else:
            raise offline_failure(redact(url))
