# Keeps an install's credentials current from inside its cluster. credmint rbac prints the rights.
# docs/guides/pipelines.md says what this costs, and how to set it up.
apiVersion: v1
kind: ServiceAccount
metadata: {name: credmint, namespace: credmint}
---
apiVersion: batch/v1
kind: CronJob
metadata: {name: credmint, namespace: credmint}
spec:
  schedule: "0 3 * * *"
  concurrencyPolicy: Forbid
  jobTemplate:
    spec:
      backoffLimit: 2
      activeDeadlineSeconds: 3600
      # Bad input, and whatever needs a person, would only end the same way again.
      podFailurePolicy:
        rules: [{action: FailJob, onExitCodes: {operator: In, values: [2, 3]}}]
      template:
        spec:
          serviceAccountName: credmint
          restartPolicy: Never
          securityContext:
            runAsNonRoot: true
            seccompProfile: {type: RuntimeDefault}
          containers:
            - name: credmint
              image: registry.example.com/credmint:latest
              args:
                - sync
                - --state-dir=$(STATE_URL)
                - --s3-endpoint=$(S3_ENDPOINT)
                - --output-dir=/work
              envFrom: [{secretRef: {name: credmint}}]
              securityContext:
                allowPrivilegeEscalation: false
                readOnlyRootFilesystem: true
                capabilities: {drop: [ALL]}
              volumeMounts: [{name: work, mountPath: /work}]
          # The manifests are in clear, so they stay in memory.
          volumes: [{name: work, emptyDir: {medium: Memory}}]
