#!/usr/bin/env bash
# Keeps the credentials of an OpenShift release current. Run it on every push and every night.
# docs/guides/pipelines.md lists its variables. Any arguments go to sync.
set -euo pipefail
: "${RELEASE:?}" "${STATE_URL:?}" "${S3_ENDPOINT:?}" "${KUBECONFIG:?}"

# The manifests are in clear, so they do not outlive the job.
out=$(mktemp -d)
trap 'rm -rf "$out"' EXIT

credmint sync --release "$RELEASE" --state-dir "$STATE_URL" --s3-endpoint "$S3_ENDPOINT" --output-dir "$out" "$@"
