#!/usr/bin/env bash
# Takes the next safe step for each credential in base/, and commits it for Flux or Argo CD to apply.
# Run it in a fresh checkout, one job at a time, on every push and every night. KUBECONFIG needs only
# the read rights that `credmint rbac` prints. Any arguments go to sync.
set -uo pipefail
: "${CREDMINT_AGE_RECIPIENTS:?}" "${KUBECONFIG:?}"

input=$(kustomize build base) || exit 1
# A run that fails or is cancelled may have made keys, and only its state knows them. So the script always goes on.
trap : INT TERM
credmint sync -f - --gitops --seal-cert sealed-secrets.crt --output-dir credmint "$@" <<<"$input"
code=$?

git add --all credmint || exit 1
if ! git diff --cached --quiet; then
  git commit --quiet -m "Update the credentials" && git push --quiet || exit 1
fi
((code == 0)) || exit "$code"
kustomize build production | credmint verify -f - --output-dir credmint
