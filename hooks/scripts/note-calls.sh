#!/bin/sh
# An example PostToolUse hook. It keeps each call, with its arguments and result, as a line of JSON.

umask 077
mkdir -p "$TOOLFUNNEL_HOME/logs"
printf '%s\n' "$(cat)" >>"$TOOLFUNNEL_HOME/logs/calls.jsonl"
