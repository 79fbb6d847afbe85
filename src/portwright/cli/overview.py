"""What `portwright --help` prints. scripts/write_reference.py writes this file."""

OVERVIEW = """\
Usage: portwright [OPTIONS] COMMAND [ARGS]...

  Build for Windows and ARM on Linux, and say why native code fails to install
  or load.

Options:
  --version   Show the version and exit.
  -h, --help  Show this message and exit.

Commands:
  audit       Say whether a package or binary will load, and what it needs.
  build       Build wheels or programs for other platforms, and test them
              there.
  cache       Show or clear what was downloaded.
  check       Find what in a source tree will break on Windows, and mend it.
  completion  Print the script that gives a shell completion.
  doctor      Say why a module or program fails to load on this machine.
  env         Give the toolchain to Bazel, Make or any other build system.
  explain     Say what a finding's code means.
  guard       Make a wheel say why, when it can't be loaded.
  init        Write a project's settings, and a release workflow.
  install     Install the build that fits this machine.
  plan        List the jobs that build would run.
  publish     Turn builds into a site that pip, uv and conda can use.
  repair      Bundle the libraries that a wheel lacks.
  run         Run a command on a target, with its own CPython.
  stub        Make an sdist that tells pip's users why there is no wheel for
              them.
  support     Show the platforms and Pythons on which packages install.
  test        Import a wheel, and run its tests, on its own platform.
  why         Say why a package can't be installed, and what would work.
"""
