name: release

on:
  push:
    tags: ["v*"]

permissions:
  contents: read

jobs:
  build:
    strategy:
      matrix:
        runner: [ubuntu-24.04, ubuntu-24.04-arm, macos-15-intel, macos-15]
    runs-on: ${{ matrix.runner }}
    timeout-minutes: 20
    defaults:
      run:
        shell: bash -el {0}
    steps:
      - uses: actions/checkout@v4
        with:
          persist-credentials: false
      # This Python brings its own libraries, built for an old glibc, whatever the runner has.
      - uses: mamba-org/setup-micromamba@v2
        with:
          environment-name: build
          create-args: python=3.13
          condarc: |
            channels: [conda-forge]
      - name: Check that the tag is the version
        run: test "$GITHUB_REF_NAME" = "v$(python -c 'import kubectl_safedebug as k; print(k.__version__)')"
      - run: python -m krew --glibc 2.17
      - uses: actions/upload-artifact@v4
        with:
          name: ${{ matrix.runner }}
          path: dist/*.tar.gz
          if-no-files-found: error

  publish:
    needs: build
    runs-on: ubuntu-24.04
    timeout-minutes: 10
    permissions:
      contents: write
    steps:
      - uses: actions/checkout@v4
        with:
          persist-credentials: false
      - uses: actions/download-artifact@v4
        with:
          path: dist
          merge-multiple: true
      - name: Merge the archives into one manifest
        run: |
          home="$GITHUB_SERVER_URL/$GITHUB_REPOSITORY"
          python3 -m krew --manifest-only --homepage "$home" --url "$home/releases/download/$GITHUB_REF_NAME"
          test "$(grep -c sha256: dist/safedebug.yaml)" = 4
      - name: Attach them to the tag
        env:
          GH_TOKEN: ${{ github.token }}
        run: gh release create "$GITHUB_REF_NAME" --repo "$GITHUB_REPOSITORY" --verify-tag --generate-notes dist/*
