#!/usr/bin/env bash
# Keeps the Secrets of requests/ current, with the encrypted state in the same git repository.
# Run it in a fresh checkout of the branch, one job at a time. Any arguments go to sync.
set -uo pipefail
: "${CREDMINT_AGE_RECIPIENTS:?}" "${KUBECONFIG:?}"
git rev-parse '@{upstream}' >/dev/null || exit 1 # A detached checkout could not push what it makes.

# A run that fails or is cancelled may have made keys, and only its state knows them. So the script always goes on.
trap : INT TERM
credmint sync -f requests --output-dir credentials "$@"
code=$?

git add --all credentials/credmint-state && git add --update credentials || exit 1
git clean --quiet -dfx credentials # The manifests are in clear.
git diff --cached --quiet && exit "$code"
git commit --quiet -m "Update the credentials" || exit 1

for _ in 1 2 3 4 5; do
  git push --quiet && exit "$code"
  git pull --quiet --no-rebase --no-edit || break
done
rescue=credmint-rescue-$(git rev-parse --short HEAD)
git push --quiet origin "HEAD:refs/heads/$rescue" && echo "Merge the branch $rescue before the next run: only it has this run's state." >&2
exit 1
