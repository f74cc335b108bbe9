#!/bin/sh
# An example PreToolUse hook. The call comes as JSON on stdin.
# Exit code 2 refuses it, with stderr as the reason. Exit code 0 leaves it to the other entries.

if ! grep -q '"confirm" *: *true'; then
  echo 'This tool needs "confirm": true.' >&2
  exit 2
fi
