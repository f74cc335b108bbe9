#!/bin/sh
# An example tool: copy it, then add your copy to ../tools.register.json.
#
# Any language will do; the first line, or else the extension, says how a script runs.
# The arguments come as one JSON object, on stdin and in TOOLFUNNEL_TOOL_ARGS.
# What the script prints is the result. To fail, exit with a code other than 0.

# A real tool would use a JSON parser, such as jq.
name=$(sed -n 's/.*"name" *: *"\([^"]*\)".*/\1/p')
printf 'Hello, %s!\n' "${name:-world}"
