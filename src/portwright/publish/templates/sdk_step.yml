      # Microsoft's SDK comes under Microsoft's licence, which only you can accept. Read it at
      # https://go.microsoft.com/fwlink/?LinkId=2086102 and then set the repository variable
      # ACCEPT_MICROSOFT_LICENSE to yes. The SDK is not cached, as others can read a cache.
      - name: Download Microsoft's SDK
        if: startsWith(matrix.target, 'win_')
        run: |
          if [ "$ACCEPTED" != yes ]; then
            echo "::error::To accept Microsoft's licence, set the repository variable ACCEPT_MICROSOFT_LICENSE to yes. Pull requests from forks don't get it."
            exit 1
          fi
          cargo install xwin --version 0.9.0 --locked
          cd "$RUNNER_TEMP"
          xwin --accept-license --arch "$ARCH" splat --output sdk
          echo "PORTWRIGHT_SDK=$RUNNER_TEMP/sdk" >> "$GITHUB_ENV"
        env:
          ACCEPTED: ${{ vars.ACCEPT_MICROSOFT_LICENSE }}
          ARCH: ${{ matrix.target == 'win_arm64' && 'aarch64' || 'x86_64' }}
