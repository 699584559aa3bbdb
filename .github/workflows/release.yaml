name: Release

on:
  push:
    tags: ["v*"]

permissions:
  contents: read

jobs:
  check:
    uses: ./.github/workflows/ci.yaml

  release:
    needs: check
    runs-on: ubuntu-24.04
    timeout-minutes: 60
    permissions:
      contents: write
      # To sign the provenance, and to store it.
      id-token: write
      attestations: write
    steps:
      - uses: actions/checkout@v7
        with:
          persist-credentials: false
      - uses: actions/setup-python@v7
        with:
          python-version: "3.11"
      # The runner's image has Docker, Helm and gh.
      - name: Build the wheel and the chart
        run: |
          python -m pip wheel --no-deps --wheel-dir dist .
          helm package charts/curfew --destination dist
      - name: Check that the tag is their version
        run: ls "dist/curfew-${GITHUB_REF_NAME#v}.tgz"
      - uses: docker/setup-qemu-action@v4
        with:
          platforms: arm64
      - uses: docker/setup-buildx-action@v4
      - name: Build each image and its SBOM
        # Naming the shell turns on pipefail.
        shell: bash
        run: |
          version=${GITHUB_REF_NAME#v}
          for arch in amd64 arm64; do
            name="dist/curfew-image-$version-$arch"
            docker buildx build --platform "linux/$arch" --tag "curfew:$version" --load .
            docker run --rm --platform "linux/$arch" "curfew:$version" --version
            docker save "curfew:$version" | gzip > "$name.tar.gz"
            # A file for `docker load` has no place for an SBOM, so the cached build is exported again as a folder.
            docker buildx build --platform "linux/$arch" --sbom=true --output "type=local,dest=$RUNNER_TEMP/$arch" .
            cp "$RUNNER_TEMP/$arch/sbom.spdx.json" "$name.spdx.json"
          done
      - name: Sign where each file came from
        id: provenance
        uses: actions/attest-build-provenance@v4
        with:
          subject-path: dist/*
      - name: Draft the release
        env:
          GH_TOKEN: ${{ github.token }}
          PROVENANCE: ${{ steps.provenance.outputs.bundle-path }}
        run: |
          cp "$PROVENANCE" dist/provenance.sigstore.json
          gh release create "$GITHUB_REF_NAME" dist/* --draft --generate-notes --verify-tag
