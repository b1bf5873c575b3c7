# Builds a wheel and a binary for each system, and for a tag attaches them to a draft release. It publishes to no
# registry. It is linted, and has not been run.
name: release

on:
  push:
    tags: ["v*"]
  workflow_dispatch:

permissions:
  contents: read

env:
  RUSTUP_TOOLCHAIN: "1.95.0"

defaults:
  run:
    shell: bash

jobs:
  build:
    strategy:
      fail-fast: false
      matrix:
        include:
          # The oldest Ubuntu, since a binary needs the glibc that it was built with, or a later one.
          - {runner: ubuntu-22.04, target: x86_64-unknown-linux-gnu}
          - {runner: ubuntu-22.04-arm, target: aarch64-unknown-linux-gnu}
          - {runner: macos-15, target: aarch64-apple-darwin}
          - {runner: macos-15-intel, target: x86_64-apple-darwin}
          - {runner: windows-2025, target: x86_64-pc-windows-msvc, extension: .exe}
    runs-on: ${{ matrix.runner }}
    steps:
      - name: Keep the links to the licence
        run: git config --global core.symlinks true
      - uses: actions/checkout@v5
        with:
          persist-credentials: false
      - uses: actions/setup-python@v6
        with:
          python-version: "3.11"
      - run: rustup toolchain install "$RUSTUP_TOOLCHAIN" --profile minimal

      - name: Build and try the binary
        env:
          NAME: auditor-${{ matrix.target }}
          BINARY: target/release/auditor${{ matrix.extension }}
        run: |
          cargo build --release --locked
          "$BINARY" bench sample
          mkdir dist "$NAME"
          cp "$BINARY" LICENSE NOTICE "$NAME"
          tar --create --gzip --file "dist/$NAME.tar.gz" "$NAME"

      - name: Build the wheel
        uses: PyO3/maturin-action@v1
        with:
          target: ${{ matrix.target }}
          manylinux: "2_28"
          rust-toolchain: ${{ env.RUSTUP_TOOLCHAIN }}
          args: --release --manifest-path python/Cargo.toml --out dist
      - name: Try the wheel
        run: |
          python -m pip install dist/*.whl
          python tests/installed/main_job.py benchmarks/sample.jsonl

      - uses: actions/upload-artifact@v4
        with:
          name: ${{ matrix.target }}
          path: dist
          if-no-files-found: error

  draft:
    if: github.ref_type == 'tag'
    needs: build
    runs-on: ubuntu-24.04
    permissions:
      contents: write
    steps:
      - uses: actions/download-artifact@v5
        with:
          path: dist
          merge-multiple: true
      - name: Make a draft release
        working-directory: dist
        env:
          GH_TOKEN: ${{ github.token }}
          GH_REPO: ${{ github.repository }}
        run: |
          sha256sum -- *.tar.gz *.whl > SHA256SUMS
          gh release create "$GITHUB_REF_NAME" --draft --verify-tag --notes "" -- *
