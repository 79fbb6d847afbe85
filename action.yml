name: Portwright
description: Cross-compile and test wheels for Windows, macOS and Linux, on one Linux runner

inputs:
  source:
    description: The project's folder, or anything else that `portwright build` takes
    default: .
  out:
    description: The folder for the wheels
    default: wheelhouse
  targets:
    description: Platforms, separated by spaces. By default, those of the settings
  pythons:
    description: Python versions, separated by spaces. By default, those of the settings
  cuda:
    description: CUDA versions or none, separated by spaces. By default, those of the settings
  sdist:
    description: With true, make the sdist and build the wheels from it
  cibuildwheel:
    description: With true, also take settings from [tool.cibuildwheel] and CIBW_* variables
  arguments:
    description: More arguments for `portwright build`, one on each line, with no quoting
  build:
    description: With false, only put `portwright` on PATH for later steps
    default: "true"

branding:
  icon: package
  color: blue

# Inputs reach the shell only as variables, so that none is ever run as code.
runs:
  using: composite
  steps:
    - if: runner.os != 'Linux' || runner.arch != 'X64'
      shell: bash
      run: |
        echo "::error::Portwright builds every target on x86-64 Linux. Use runs-on: ubuntu-24.04."
        exit 1

    - id: python
      uses: actions/setup-python@5fda3b95a4ea91299a34e894583c3862153e4b97 # v7.0.0
      with:
        python-version: "3.13"
        update-environment: false

    # Only the command goes on PATH, so the job keeps its own python and pip.
    - name: Install Portwright
      shell: bash
      run: | # zizmor: ignore[github-env] the folder is a new one, and no input names it
        home=$(mktemp -d "$RUNNER_TEMP/portwright.XXXXXX")
        "$PYTHON" -m venv "$home/venv"
        "$home/venv/bin/pip" install --quiet "$GITHUB_ACTION_PATH"
        mkdir "$home/bin"
        ln -s "$home/venv/bin/portwright" "$home/bin/portwright"
        echo "$home/bin" >> "$GITHUB_PATH"
      env:
        PYTHON: ${{ steps.python.outputs.python-path }}

    - name: Build
      shell: bash
      run: |
        case "$INPUT_BUILD" in
          true) ;;
          false) exit ;;
          *) echo "::error::The input build must be true or false." && exit 2 ;;
        esac
        for name in TARGETS PYTHONS CUDA SDIST CIBUILDWHEEL; do
          input="INPUT_$name"
          if [ -n "${!input}" ]; then export "PORTWRIGHT_$name=${!input}"; fi
        done
        arguments=(--out "$INPUT_OUT" --summary "$GITHUB_STEP_SUMMARY")
        while read -r line; do
          if [ -n "$line" ]; then arguments+=("$line"); fi
        done <<< "$INPUT_ARGUMENTS"
        portwright build "${arguments[@]}" -- "$INPUT_SOURCE"
      env:
        INPUT_SOURCE: ${{ inputs.source }}
        INPUT_OUT: ${{ inputs.out }}
        INPUT_TARGETS: ${{ inputs.targets }}
        INPUT_PYTHONS: ${{ inputs.pythons }}
        INPUT_CUDA: ${{ inputs.cuda }}
        INPUT_SDIST: ${{ inputs.sdist }}
        INPUT_CIBUILDWHEEL: ${{ inputs.cibuildwheel }}
        INPUT_ARGUMENTS: ${{ inputs.arguments }}
        INPUT_BUILD: ${{ inputs.build }}
