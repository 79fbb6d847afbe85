<% macro checkout(history=false) %>
      - uses: <%= actions.checkout %>
        with:
<% if history %>
          fetch-depth: 0 # a version may come from the tags
<% endif %>
          submodules: recursive
          persist-credentials: false
<%- endmacro %>
<% set is_release = "github.event_name == 'push' && github.ref_type == 'tag'" %>
# Pull requests and runs started by hand build and test. Only a pushed tag publishes, to:
<% if wheels %>
# - PyPI. Add this workflow as a trusted publisher there, with the environment `pypi`.
<% endif %>
# - A site on the gh-pages branch. Let GitHub Pages serve that branch.
# Delete a job that you don't want. A run on the default branch fills the cache that others read.
name: Release

on:
  push:
    tags: [<%= tags %>]
  pull_request:
  workflow_dispatch:

permissions: {}

concurrency:
  group: portwright-${{ github.ref }}
  cancel-in-progress: ${{ github.event_name == 'pull_request' }}

defaults:
  run:
    shell: bash

env:
  # Where pip installs Portwright from, such as git+URL@COMMIT.
  INSTALL_FROM: <%= install_from %>

jobs:
  plan:
    name: Plan
    runs-on: ubuntu-24.04
    permissions:
      contents: read
    outputs:
      build: ${{ steps.plan.outputs.build }}
      test: ${{ steps.plan.outputs.test }}
    steps:
<%= checkout(history=true) %>
      - run: pipx install "${INSTALL_FROM:?Set the repository <%= source_kind %> PORTWRIGHT_SOURCE. Pull requests from forks do not get it}"
      - id: plan
        run: portwright plan --format matrix >> "$GITHUB_OUTPUT"

  build:
    name: Build ${{ matrix.target }}, CUDA ${{ matrix.cuda }}
    needs: plan
    # Wine for ARM64 and musl's CPython come from Debian's archive, so this job runs neither.
    runs-on: ubuntu-24.04
    permissions:
      contents: read
    strategy:
      fail-fast: false
      matrix:
        include: ${{ fromJSON(needs.plan.outputs.build) }}
    steps:
<%= checkout(history=true) %>
      # Only runs of the default branch and of this tag can write what a tag reads here, and pull
      # requests can't. Remove the step if that branch runs workflows with code that you don't trust.
      - uses: <%= actions.cache %> # zizmor: ignore[cache-poisoning]
        with:
          path: |
            ~/.cache/portwright/*/tools
            ~/.cache/portwright/*/python
            ~/.cache/portwright/*/cuda
          key: portwright-${{ matrix.target }}-${{ matrix.cuda }}-<%= source_key %>
      - run: pipx install "$INSTALL_FROM"
<% if msvc %>
<% include "sdk_step.yml" %>
<% endif %>
      - run: portwright build "$SOURCE"<%= " --sdist" if wheels else "" %> --summary "$GITHUB_STEP_SUMMARY"
        env:
          SOURCE: ${{ matrix.source }}
          PORTWRIGHT_TARGETS: ${{ matrix.target }}
          PORTWRIGHT_PYTHONS: ${{ matrix.pythons }}
          PORTWRIGHT_CUDA: ${{ matrix.cuda }}
          PORTWRIGHT_TORCH: ${{ matrix.torch }}
<% if wheels %>
      - name: Keep only the first job's sdist
        if: strategy.job-index != 0
        run: rm -f wheelhouse/*.tar.gz wheelhouse/.portwright/*.tar.gz.json
<% endif %>
      - uses: <%= actions.upload %>
        with:
          name: built-${{ matrix.id }}
          path: wheelhouse
          include-hidden-files: true # the records, which `publish` reads
          if-no-files-found: error
<% if wheels %>

  test:
    name: Test ${{ matrix.target }}, Python ${{ matrix.python }}, CUDA ${{ matrix.cuda }}
    needs: [plan, build]
    if: needs.plan.outputs.test != '[]'
    runs-on: ${{ matrix.runner }}
    permissions:
      contents: read
    strategy:
      fail-fast: false
      matrix:
        include: ${{ fromJSON(needs.plan.outputs.test) }}
    defaults:
      run:
        # A wheel for musl is tested in Alpine. On ARM64, actions can't run in a job's `container`.
        shell: >-
          ${{ matrix.image && 'docker exec -e CI -e GITHUB_ACTIONS -e GITHUB_ENV -e GITHUB_WORKSPACE
          -e RUNNER_OS -e RUNNER_TEMP -e WHEEL -e PROJECT_NAME -e TEST_INSTALL -e TEST_EXPORTS
          -e TEST_SCRIPT alpine bash -eo pipefail {0}' || 'bash' }}
    steps:
<%= checkout() %>
      - uses: <%= actions.python %>
        if: ${{ !matrix.image }}
        with:
          python-version: ${{ matrix.python }}
          allow-prereleases: true
      - name: Start Alpine
        if: matrix.image
        shell: bash
        run: |
          docker run --detach --name alpine --workdir "$PWD" --volume "$PWD:$PWD" \
            --volume "$RUNNER_TEMP:$RUNNER_TEMP" "$IMAGE" sleep infinity
          docker exec alpine apk add bash
        env:
          IMAGE: ${{ matrix.image }}
      - uses: <%= actions.download %>
        with:
          name: built-${{ matrix.id }}
          path: wheelhouse
      # `plan` writes the commands in the TEST_ variables, from the settings of this job.
      - name: Install the wheel
        run: |
          python -m pip download --no-index --no-deps --pre --only-binary :all: \
            -f wheelhouse -d wheelhouse/chosen "$PROJECT_NAME"
          WHEEL="$GITHUB_WORKSPACE/$(echo wheelhouse/chosen/*.whl)"
          echo "WHEEL=$WHEEL" >> "$GITHUB_ENV"
          eval "$TEST_INSTALL"
        env:
          PROJECT_NAME: ${{ matrix.name }}
          TEST_INSTALL: ${{ matrix.install }}
      - name: Import it, and run the tests
        run: |
          eval "$TEST_EXPORTS"
          python - "$WHEEL" <<'PYTHON'
<% filter indent(10, first=true) %>
<% include "on_target/import_wheel.py" %>
<% endfilter %>
          PYTHON
          eval "$TEST_SCRIPT"
        env:
          TEST_EXPORTS: ${{ matrix.exports }}
          TEST_SCRIPT: ${{ matrix.script }}
<% endif %>

  audit:
    name: Audit the release
<% if wheels %>
    needs: [plan, build, test]
    # A job that runs out of time is cancelled, which `failure()` would miss.
    if: >-
      !cancelled() && needs.build.result == 'success' &&
      (needs.test.result == 'success' || needs.plan.outputs.test == '[]')
<% else %>
    needs: build
<% endif %>
    runs-on: ubuntu-24.04
    permissions:
      contents: read
    steps:
<%= checkout() %>
      - uses: <%= actions.download %>
        with:
          pattern: built-*
          merge-multiple: true
          path: wheelhouse
      - run: pipx install "$INSTALL_FROM"
      # This leaves out what PyPI rejects, such as variants, whose versions have a local part.
      - run: portwright publish wheelhouse --upload-dir "$RUNNER_TEMP/dist"<%= " --vc-redist" if msvc else "" %>
<% if wheels %>
      - uses: <%= actions.upload %>
        if: <%= is_release %>
        with:
          name: for-pypi
          path: ${{ runner.temp }}/dist
          if-no-files-found: warn # the pypi job then fails, and the site is still updated

  pypi:
    name: Upload to PyPI
    needs: audit
    if: ${{ <%= is_release %> && !cancelled() && needs.audit.result == 'success' }}
    runs-on: ubuntu-24.04
    environment: pypi
    permissions:
      id-token: write # for trusted publishing, so none of the project's code runs in this job
    steps:
      - uses: <%= actions.download %>
        with:
          name: for-pypi
          path: dist
      - uses: <%= actions.pypi %>
        with:
          attestations: true
<% endif %>

  site:
    name: Add the release to the site
    needs: audit
    if: ${{ <%= is_release %> && !cancelled() && needs.audit.result == 'success' }}
    runs-on: ubuntu-24.04
    concurrency:
      group: portwright-site
    permissions:
      contents: write # to push the site, and to upload release assets
      pages: write # a push by a workflow doesn't start a deployment, so it asks for one
    env:
      # The site's folder on gh-pages. The rest of the branch is left alone.
      FOLDER: wheels
      # Pages holds 1 GB. With true, the files are assets of the GitHub release, and it links to them.
      RELEASE_ASSETS: <%= "true" if large_files else "false" %>
      GH_REPO: ${{ github.repository }}
    steps:
<%= checkout() %>
      - uses: <%= actions.download %>
        with:
          pattern: built-*
          merge-multiple: true
          path: wheelhouse
      - run: pipx install "$INSTALL_FROM"
      - name: Fetch the site
        run: |
          gh auth setup-git
          origin=$(git remote get-url origin)
          git init --quiet --initial-branch gh-pages "$RUNNER_TEMP/pages"
          cd "$RUNNER_TEMP/pages"
          git remote add origin "$origin"
          # The index has each file's hash, so the docs' .gitattributes must not change one.
          mkdir -p .git/info
          echo '* -text -filter' > .git/info/attributes
          branches=$(git ls-remote --heads origin)
          if grep -q 'refs/heads/gh-pages$' <<< "$branches"; then
            git pull --depth 1 origin gh-pages
          else
            touch .nojekyll
            git add .nojekyll
          fi
          # A site at the top of the branch keeps its address.
          if [ -f portwright-site.json ]; then FOLDER=.; fi
          # Some tools for docs replace the whole branch, so another one keeps the last push.
          if [ ! -f "$FOLDER/portwright-site.json" ] && grep -q 'refs/heads/portwright-site$' <<< "$branches"; then
            git fetch --depth 1 origin portwright-site
            if git cat-file -e "FETCH_HEAD:$FOLDER/portwright-site.json" 2> /dev/null; then
              git checkout FETCH_HEAD -- "$FOLDER"
            elif git cat-file -e FETCH_HEAD:portwright-site.json 2> /dev/null; then
              echo "::warning::The site was replaced at the top of gh-pages, so it moves to $FOLDER/."
              git read-tree -u --prefix="$FOLDER/" FETCH_HEAD
            fi
          fi
          echo "SITE=$PWD/$FOLDER" >> "$GITHUB_ENV"
        env:
          GH_TOKEN: ${{ github.token }}
      - name: Add the files
        run: |
          options=(--to "$SITE" --host github-pages<%= " --vc-redist" if msvc else "" %>)
          if [ "$RELEASE_ASSETS" = true ]; then
            options+=(--files-to "$RUNNER_TEMP/assets")
            options+=(--files-url "$GITHUB_SERVER_URL/$GH_REPO/releases/download/$GITHUB_REF_NAME")
          fi
          portwright publish wheelhouse "${options[@]}"
      - name: Upload the release's assets
        if: env.RELEASE_ASSETS == 'true'
        run: |
          cd "$RUNNER_TEMP/assets"
          is_served() {
            url="$GITHUB_SERVER_URL/$GH_REPO/releases/download/$GITHUB_REF_NAME/${1//+/%2B}"
            curl --fail --silent --location --retry 3 "$url" | cmp --silent - "$1"
          }
          gh release view "$GITHUB_REF_NAME" > /dev/null ||
            gh release create "$GITHUB_REF_NAME" --verify-tag --generate-notes ./*
          for file in *; do
            is_served "$file" && continue
            gh release upload "$GITHUB_REF_NAME" "$file" && is_served "$file" && continue
            echo "::error::The release doesn't serve this run's $file. It may be a draft, private or immutable, or have another file of that name, or GitHub renamed the file."
            exit 1
          done
        env:
          GH_TOKEN: ${{ github.token }}
      - name: Push the site
        run: |
          cd "$SITE"
          git add --all --force .
          git diff --cached --quiet ||
            git -c user.name=github-actions -c user.email=github-actions@users.noreply.github.com \
              commit --quiet -m "Publish $GITHUB_REF_NAME"
          git push --atomic origin gh-pages +gh-pages:refs/heads/portwright-site
        env:
          GH_TOKEN: ${{ github.token }}
      - name: Wait until Pages serves it
        run: |
          cd "$SITE"
          if ! address=$(gh api "repos/$GH_REPO/pages" --jq .html_url) ||
            ! gh api --method POST "repos/$GH_REPO/pages/builds"; then
            echo "::error::Pages did not start a deployment. In the repository's settings, let it deploy from the gh-pages branch, and run this job again."
            exit 1
          fi
          address="${address%/}/$(git rev-parse --show-prefix)"
          for attempt in {1..66}; do # GitHub gives a deployment ten minutes
            if curl --fail --silent --location "${address}portwright-site.json?$attempt" | cmp --silent - portwright-site.json; then
              echo "Install from $address" >> "$GITHUB_STEP_SUMMARY"
              exit
            fi
            sleep 10
          done
          echo "::error::The site was pushed, but $address doesn't serve it. See the run of pages-build-deployment, and check that Pages deploys from the top of gh-pages."
          exit 1
        env:
          GH_TOKEN: ${{ github.token }}
