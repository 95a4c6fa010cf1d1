# Keeps the Secrets of requests/shop.yaml current from inside the cluster.
# docs/guides/pipelines.md says what that costs, and how to set it up.
apiVersion: v1
kind: ServiceAccount
metadata: {name: credmint, namespace: credmint}
---
# One Role and RoleBinding for each namespace that has a Secret.
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata: {name: credmint, namespace: shop}
rules:
  - apiGroups: [""]
    resources: [secrets]
    resourceNames: [uploader, web-tls]
    verbs: [get, patch]
  # This lets retire check that no pod has the old key. A list cannot be limited by name.
  - apiGroups: [""]
    resources: [pods]
    verbs: [list]
  # The other two are for --restart.
  - apiGroups: [apps]
    resources: [deployments, statefulsets, daemonsets]
    verbs: [list]
  - apiGroups: [apps]
    resources: [deployments]
    resourceNames: [web]
    verbs: [patch]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata: {name: credmint, namespace: shop}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: credmint}
subjects: [{kind: ServiceAccount, name: credmint, namespace: credmint}]
---
# rotate and retire touch only a cluster that is named, so this names the pod's own.
apiVersion: v1
kind: ConfigMap
metadata: {name: credmint, namespace: credmint}
data:
  kubeconfig: |
    apiVersion: v1
    kind: Config
    current-context: here
    contexts: [{name: here, context: {cluster: here, user: pod}}]
    clusters:
      - name: here
        cluster:
          server: https://kubernetes.default.svc
          certificate-authority: /var/run/secrets/kubernetes.io/serviceaccount/ca.crt
    users:
      - name: pod
        user:
          tokenFile: /var/run/secrets/kubernetes.io/serviceaccount/token
---
apiVersion: v1
kind: PersistentVolumeClaim
metadata: {name: credmint-state, namespace: credmint}
spec:
  accessModes: [ReadWriteOnce]
  resources: {requests: {storage: 1Gi}}
---
# Renews what is due, applies it, and rolls the workloads that use it.
apiVersion: batch/v1
kind: CronJob
metadata: {name: credmint-rotate, namespace: credmint}
spec:
  schedule: "0 3 * * *"
  concurrencyPolicy: Forbid
  # A run that was missed is dropped, so that retire never follows hard on rotate.
  startingDeadlineSeconds: 600
  jobTemplate:
    spec:
      backoffLimit: 2
      activeDeadlineSeconds: 1800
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
                - rotate
                - --within=7d
                - --restart
                - --kubeconfig=/config/kubeconfig
                - --state-dir=/state/credmint-state
                - --output-dir=/work
              envFrom: [{secretRef: {name: credmint}}]
              securityContext:
                allowPrivilegeEscalation: false
                readOnlyRootFilesystem: true
                capabilities: {drop: [ALL]}
              volumeMounts:
                - {name: config, mountPath: /config, readOnly: true}
                - {name: state, mountPath: /state}
                - {name: work, mountPath: /work}
          volumes:
            - {name: config, configMap: {name: credmint}}
            - {name: state, persistentVolumeClaim: {claimName: credmint-state}}
            # The manifests are in clear, so they stay in memory.
            - {name: work, emptyDir: {medium: Memory}}
---
# Revokes, 23 hours later, what that run superseded.
apiVersion: batch/v1
kind: CronJob
metadata: {name: credmint-retire, namespace: credmint}
spec:
  schedule: "0 2 * * *"
  concurrencyPolicy: Forbid
  # A run that was missed is dropped, so that retire never follows hard on rotate.
  startingDeadlineSeconds: 600
  jobTemplate:
    spec:
      backoffLimit: 2
      activeDeadlineSeconds: 1800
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
                - retire
                - --yes
                - --kubeconfig=/config/kubeconfig
                - --state-dir=/state/credmint-state
                - --output-dir=/work
              envFrom: [{secretRef: {name: credmint}}]
              securityContext:
                allowPrivilegeEscalation: false
                readOnlyRootFilesystem: true
                capabilities: {drop: [ALL]}
              volumeMounts:
                - {name: config, mountPath: /config, readOnly: true}
                - {name: state, mountPath: /state}
                - {name: work, mountPath: /work}
          volumes:
            - {name: config, configMap: {name: credmint}}
            - {name: state, persistentVolumeClaim: {claimName: credmint-state}}
            # The manifests are in clear, so they stay in memory.
            - {name: work, emptyDir: {medium: Memory}}
