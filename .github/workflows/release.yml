name: Release

on:
  push:
    tags: ["v*"]

permissions: {}

jobs:
  test:
    uses: ./.github/workflows/ci.yml
    permissions:
      contents: read

  build:
    runs-on: ubuntu-24.04
    # Each of the four targets compiles the Temporal server.
    timeout-minutes: 120
    permissions:
      contents: read
    steps:
      - uses: actions/checkout@v6
        with:
          persist-credentials: false
      - uses: actions/setup-go@v6
        with:
          go-version-file: go.mod
          # A release is built only from source, never from what another workflow cached.
          cache: false
      - run: make dist
        env:
          # The linker drops debug tables, so compiling them would only take time and disk space.
          GOFLAGS: -gcflags=all=-dwarf=false
      - uses: actions/upload-artifact@v6
        with:
          name: dist
          path: dist
          if-no-files-found: error

  # Only this job may write to the repository, and it runs none of the repository's code.
  publish:
    needs: [test, build]
    runs-on: ubuntu-24.04
    timeout-minutes: 15
    permissions:
      contents: write
    steps:
      - uses: actions/download-artifact@v7
        with:
          name: dist
      - run: sha256sum --check SHA256SUMS
      - run: gh release create "$GITHUB_REF_NAME" --verify-tag --generate-notes --prerelease="$PRERELEASE" ./*.tar.gz SHA256SUMS
        env:
          PRERELEASE: ${{ contains(github.ref_name, '-') }} # as in v1.0.0-rc1
          GH_TOKEN: ${{ github.token }}
          GH_REPO: ${{ github.repository }}
