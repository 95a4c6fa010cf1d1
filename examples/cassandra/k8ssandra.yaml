# Rook cannot mount a keystore. For Cassandra with TLS there is k8ssandra, whose
# nodes all share one keystore and one truststore.
apiVersion: cert-manager.io/v1
kind: Issuer
metadata:
  name: self-signer
  namespace: cassandra
spec:
  selfSigned: {}
---
# An Issuer signs with this CA, so its key stays in credmint's state.
apiVersion: cert-manager.io/v1
kind: Certificate
metadata:
  name: ledger-ca
  namespace: cassandra
spec:
  secretName: ledger-ca
  isCA: true
  commonName: Ledger CA
  duration: 87600h
  issuerRef:
    name: self-signer
---
apiVersion: cert-manager.io/v1
kind: Issuer
metadata:
  name: ledger-ca
  namespace: cassandra
spec:
  ca:
    secretName: ledger-ca
---
apiVersion: cert-manager.io/v1
kind: Certificate
metadata:
  name: ledger-stores
  namespace: cassandra
  annotations:
    # The entries that k8ssandra reads when a reference names no key.
    credmint.io/rename-keys: keystore.jks=keystore,truststore.jks=truststore
spec:
  secretName: ledger-stores
  commonName: ledger
  dnsNames:
    - ledger-east-service.cassandra.svc
    - "*.ledger-east-all-pods-service.cassandra.svc.cluster.local"
  # Nodes are one another's servers and clients.
  usages: [digital signature, key encipherment, server auth, client auth]
  keystores:
    jks:
      create: true
      # This is the Certificate's own Secret, so credmint generates the password
      # and makes it one of the entries.
      passwordSecretRef:
        name: ledger-stores
        key: keystore-password
  issuerRef:
    name: ledger-ca
---
apiVersion: k8ssandra.io/v1alpha1
kind: K8ssandraCluster
metadata:
  name: ledger
  namespace: cassandra
spec:
  cassandra:
    serverVersion: 4.1.8
    config:
      cassandraYaml:
        # The stores below count only while these two are on.
        server_encryption_options:
          internode_encryption: all
          require_client_auth: true
        client_encryption_options:
          enabled: true
    serverEncryptionStores: &stores
      keystoreSecretRef:
        name: ledger-stores
      truststoreSecretRef:
        name: ledger-stores
      # Both stores have one password; k8ssandra would look for truststore-password.
      truststorePasswordSecretRef:
        name: ledger-stores
        key: keystore-password
    clientEncryptionStores: *stores
    datacenters:
      - metadata:
          name: east
        size: 3
        storageConfig:
          cassandraDataVolumeClaimSpec:
            accessModes: [ReadWriteOnce]
            resources:
              requests: {storage: 20Gi}
