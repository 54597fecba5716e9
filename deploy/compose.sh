#!/bin/sh
# Runs compose.yaml, exits as the harness does, and removes what it made, after Ctrl-C too.
# Arguments go to `up`. COMPOSE names another Compose, such as "podman compose".
cd "$(dirname "$0")/.." || exit 2
compose=${COMPOSE:-docker compose}
mkdir -p runs
trap '$compose down --volumes' EXIT
trap 'exit 130' INT TERM
[ $# -gt 0 ] || set -- --build
$compose up --exit-code-from harness --attach harness "$@"
