#!/usr/bin/env bash
# Takes the next safe step for each credential in base/, and commits it for Flux or Argo CD to apply.
# Run it in a fresh checkout, one job at a time, on every push and every night. KUBECONFIG needs only
# the read rights that `credmint rbac` prints. Any arguments go to sync.
set -uo pipefail
: "${CREDMINT_AGE_RECIPIENTS:?}" "${KUBECONFIG:?}"
git rev-parse '@{upstream}' >/dev/null || exit 1 # A detached checkout could not push what it makes.

push() {
  for _ in 1 2 3 4 5; do
    git push --quiet && return
    git pull --quiet --no-rebase --no-edit || break
  done
  rescue=credmint-rescue-$(git rev-parse --short HEAD)
  git push --quiet origin "HEAD:refs/heads/$rescue" && echo "Merge the branch $rescue before the next run: only it has this run's state." >&2
  return 1
}

input=$(kustomize build base) || exit 1
# A run that fails or is cancelled may have made keys, and only its state knows them. So the script always goes on.
trap : INT TERM
credmint sync -f - --gitops --seal-cert sealed-secrets.crt --output-dir credmint "$@" <<<"$input"
code=$?

git add --all credmint || exit 1
if ! git diff --cached --quiet; then
  git commit --quiet -m "Update the credentials" && push || exit 1
fi
((code == 0)) || exit "$code"
kustomize build production | credmint verify -f - --output-dir credmint
