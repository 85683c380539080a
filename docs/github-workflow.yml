name: CUDA tests without a GPU
on: [push, pull_request]

permissions:
  contents: read
  security-events: write

jobs:
  test:
    runs-on: ubuntu-24.04
    steps:
      - uses: actions/checkout@v4

      - uses: actions/cache@v4
        id: tools
        with:
          path: |
            ~/.cargo/bin/warpnest
            ~/.local/share/warpnest
            ~/.rustup/toolchains/1.95-*/lib/libLLVM.so.*
          key: warpnest-0.1.0

      - name: Install warpnest
        if: steps.tools.outputs.cache-hit != 'true'
        env:
          WARPNEST_GIT: ${{ vars.WARPNEST_GIT }}
        run: |
          rustup toolchain install 1.95 --profile minimal
          cargo +1.95 install --locked --git "$WARPNEST_GIT" warpnest

      - name: Build
        run: |
          cmake -B build -DCMAKE_CUDA_COMPILER="$(warpnest cc --print-path)"
          cmake --build build --parallel

      - name: Test
        env:
          WARPNEST_DENY: warnings # as `--deny warnings`
          WARPNEST_REPORT: ${{ github.workspace }}/reports/%p.sarif
        run: ctest --test-dir build --output-on-failure

      # Code scanning takes one run for each tool, so the tests' findings go into the first.
      - name: Merge the reports
        if: ${{ !cancelled() }}
        run: |
          jq -s '(map(.runs[0].results[]) | unique) as $results
            | (map(.runs[0].tool.driver.rules[]) | unique) as $rules
            | .[0] | .runs[0].results = $results | .runs[0].tool.driver.rules = $rules' \
            reports/*.sarif > warpnest.sarif

      - uses: github/codeql-action/upload-sarif@v3
        if: ${{ !cancelled() }}
        with:
          sarif_file: warpnest.sarif
