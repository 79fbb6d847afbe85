"""`dev`: build, run a command on the target, and do both again at each saved change."""

from __future__ import annotations

import threading
import time
from collections.abc import Generator, Mapping, Sequence
from contextlib import ExitStack, closing
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path

from portwright.build.incremental.mirror import SourceChanges, SourceMirror
from portwright.build.project import read_project
from portwright.host.context import Context
from portwright.host.os_errors import file_errors
from portwright.host.watching import FolderWatcher
from portwright.model.events import Progress
from portwright.model.findings import Failure, Finding, Report, Skipped, has_errors
from portwright.model.wording import truncated_list
from portwright.verify.evidence import Evidence
from portwright.workflows.dev_loop.head_start import runs_pytest
from portwright.workflows.dev_loop.session import DevSession
from portwright.workflows.dev_loop.target_side import RunResult, TargetSide
from portwright.workflows.pipeline.sources import read_settings
from portwright.workflows.shared.context import Access, StrPath, open_context
from portwright.workflows.shared.target_session import Streams

_POLL_SECONDS = 1
"""How often the folder is looked at with no event, in case its file system gives none."""
_POLL_SHARE = 0.02
"""A large folder is looked at less often, so that looking takes at most this share of the time."""
_LONGEST_POLL_SECONDS = 10


@dataclass
class _Loop:
    """Builds and runs, one round for each change."""

    context: Context
    session: DevSession
    command: Sequence[str]
    streams: Streams
    wake: threading.Event
    watcher: FolderWatcher
    _poll_seconds: float = _POLL_SECONDS
    _shown: set[Finding] = field(default_factory=set)
    """The notes and warnings about the whole build, which are not repeated."""

    def _look(self) -> SourceChanges:
        """Return what has changed. While the folder can't be copied, say so and wait."""
        mirror = self.session.mirror
        said = None
        while True:
            started = time.monotonic()
            try:
                with file_errors(self.session.folder):
                    changes = mirror.update()
            except Failure as failure:
                if said != str(failure):
                    self.context.step(f"Waiting until the project can be read. {failure}")
                said = str(failure)
                time.sleep(_POLL_SECONDS)
                continue
            self._poll_seconds = max(_POLL_SECONDS, (time.monotonic() - started) / _POLL_SHARE)
            self.watcher.watch(mirror.folders)
            return changes

    def _wait_for_changes(self, done: threading.Event | None = None) -> SourceChanges:
        """Wait for a change, or else until `done` is set. Whatever sets that also sets `wake`."""
        while True:
            self.wake.wait(min(self._poll_seconds, _LONGEST_POLL_SECONDS))
            self.wake.clear()
            if (changes := self._look()) or (done and done.is_set()):
                return changes

    def _run(self, side: TargetSide) -> RunResult | SourceChanges:
        """Run the command. If a file is saved meanwhile, stop it and return the changes."""
        started = side.run(self.command, self.streams, self.wake)
        outcome = self._wait_for_changes(started.done) or started.task.result()
        side.prepare_next(self.command, self.streams, self.wake)
        return outcome

    def _new(self, findings: Sequence[Finding]) -> list[Finding]:
        new = [finding for finding in findings if finding not in self._shown]
        self._shown.update(each for each in new if each.severity != "error" and not each.line)
        return new

    def rounds(self) -> Generator[Report, None, None]:
        changes = SourceChanges()
        earlier: list[Finding] = []
        while True:
            started = time.monotonic()
            update = self.session.update(changes)
            findings = [*earlier, *self._new(update.findings)]
            # If a round is cut short, the next one reports its warnings.
            earlier = [finding for finding in findings if finding.severity != "error"]
            if changes := self._look():
                continue
            details: dict[str, object] = {"rebuilt": update.rebuilt, "result": "not built"}
            status, skipped = 0, []
            if (side := self.session.side) and not has_errors(findings):
                outcome = self._run(side)
                if isinstance(outcome, SourceChanges):
                    self.context.step("Stopped the command, since a file has changed")
                    changes = outcome
                    continue
                status, evidence = outcome
                findings += evidence.findings
                skipped = [Skipped("Verifying the run", why) for why in evidence.unverified_reasons]
                details |= {"result": _verdict(evidence), "ran_on": side.description}
            details["seconds"] = round(time.monotonic() - started, 3)
            yield Report(tuple(findings), (), tuple(skipped), {"round": details}, status)
            earlier = []
            changes = self._wait_for_changes()


def _verdict(evidence: Evidence) -> str:
    if evidence.failed:
        return "failed"
    return "not verified" if evidence.unverified_reasons else "passed"


def _check_request(command: Sequence[str], folder: Path, settings: Mapping[str, object]) -> None:
    if isinstance(command, str) or not command or not command[0].strip():
        raise Failure("no-command", "No command was given.", "Try `dev -- python -m pytest`.")
    if not folder.is_dir():
        hint = "`dev` watches a folder. Unpack or clone the project, and give its folder."
        raise Failure("no-project", f"There is no folder {folder}.", hint)
    for name in ("targets", "pythons"):
        if isinstance(given := settings.get(name), list | tuple) and len(given) > 1:
            hint = "Give one --target and one --python, and run another `dev` for each other."
            raise Failure("bad-setting", "`dev` is for one target and one Python.", hint)


def watch_project(
    command: Sequence[str],
    source: StrPath = ".",
    *,
    settings: Mapping[str, object] | None = None,
    config: StrPath | None = None,
    streams: Streams | None = None,
    access: Access | None = None,
    progress: Progress | None = None,
) -> Generator[Report, None, None]:
    """Build a folder's project and run a command on the target, again after each change.

    This yields a report for each round, and waits for a change when it is asked for the next. Close
    it to end all that it keeps. A report's `details` have `round`, whose `result` is "passed",
    "failed", "not verified" or "not built".
    """
    folder = Path(source)
    _check_request(command, folder, settings or {})
    stack = partial(read_settings, settings, config)
    project = read_project(folder, str(source))
    copy_ignored = stack().resolve(project.name or "", folder).copy_ignored
    with ExitStack() as opened:
        context = opened.enter_context(open_context(access, progress))
        scratch = opened.enter_context(context.cache.scratch())
        excluded = {context.cache.root, (folder / "wheelhouse").resolve()}
        mirror = SourceMirror(folder, scratch, excluded, copy_ignored)
        if mirror.left_out:
            context.step(f"Left out what git ignores: {truncated_list(mirror.left_out)}")
        wake = threading.Event()
        watcher = opened.enter_context(closing(FolderWatcher(wake)))
        needed = ["pytest"] if runs_pytest(command) else []
        session = DevSession(
            context, folder, mirror, stack, needed, Path(config) if config else None
        )
        opened.callback(session.close)
        yield from _Loop(context, session, command, streams or Streams(), wake, watcher).rounds()
