#!/usr/bin/env bash
# Run it in a git checkout that holds requests/, one job at a time:
#   ci-job.sh deliver   on each push, and nightly
#   ci-job.sh retire    nightly, an hour before that night's deliver
set -euo pipefail
: "${IC_API_KEY:?}" "${CREDMINT_AGE_IDENTITY:?}" "${AGE_RECIPIENT:?}" "${KUBECONFIG:?}"

# Exit code 3 means that the work is done, and that something needs a person. The job goes on, and ends with that code.
code=0
run() { credmint "$@" --output-dir credentials --age-recipient "$AGE_RECIPIENT" || { code=$?; [ "$code" = 3 ] || return "$code"; }; }
mint() { run mint -f requests --name shop --resource-group-name prod --stdout; }

save() {
  mkdir -p credentials
  git add --all credentials
  git diff --cached --quiet || git commit --quiet -m "Update the credentials"
  git push --quiet
}
# A run that fails may have made keys, and only its state knows them.
trap save EXIT

case "${1:-}" in
deliver)
  mint >/dev/null
  run rotate --within 7d --stdout >/dev/null
  # Push first, so that the cluster never holds a key that git does not.
  save
  mint | kubectl apply --server-side --force-conflicts -f -
  ;;
retire)
  run retire --kubeconfig "$KUBECONFIG" --yes
  ;;
*)
  echo "usage: $0 deliver|retire" >&2
  exit 2
  ;;
esac
exit "$code"
