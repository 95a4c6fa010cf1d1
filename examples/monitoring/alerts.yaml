# Alert rules for the output of credmint status --metrics.
groups:
  - name: credmint
    rules:
      - alert: CredmintCertificateExpiresSoon
        expr: certmanager_certificate_expiration_timestamp_seconds{folder!=""} - time() < 14 * 86400
        labels: {severity: critical}
        annotations: {summary: "Certificate {{ $labels.namespace }}/{{ $labels.secret }} in {{ $labels.folder }} expires within 14 days."}
      - alert: CredmintRenewalOverdue
        expr: time() - certmanager_certificate_renewal_timestamp_seconds{folder!=""} > 3 * 86400
        labels: {severity: warning}
        annotations: {summary: "Certificate {{ $labels.namespace }}/{{ $labels.secret }} in {{ $labels.folder }} has been due for three days."}
      - alert: CredmintAPIKeyTooOld
        expr: time() - credmint_api_key_oldest_created_timestamp_seconds > 100 * 86400
        labels: {severity: warning}
        annotations: {summary: "{{ $labels.namespace }}/{{ $labels.secret }} in {{ $labels.folder }} has a live API key that is over 100 days old."}
      - alert: CredmintCSRUnanswered
        expr: time() - credmint_csr_waiting_since_timestamp_seconds > 7 * 86400
        labels: {severity: warning}
        annotations: {summary: "The CSR of {{ $labels.namespace }}/{{ $labels.secret }} in {{ $labels.folder }} has waited for a week."}
      - alert: CredmintRotationUnfinished
        expr: time() - credmint_rotation_started_timestamp_seconds > 7 * 86400
        labels: {severity: warning}
        annotations: {summary: "The rotation of {{ $labels.namespace }}/{{ $labels.secret }} in {{ $labels.folder }} began a week ago, and is not retired."}
      - alert: CredmintNeedsAttention
        expr: >-
          credmint_status_success == 0 or credmint_undelivered_objects > 0
          or sum by (install, folder) (credmint_conditions{needs="person", reason!="waits-for-signer"}) > 0
        for: 2h
        labels: {severity: warning}
        annotations: {summary: "{{ $labels.folder }} cannot be read, needs a person, or is not delivered."}
      - alert: CredmintMetricsStale
        expr: time() - credmint_status_timestamp_seconds > 86400 or absent(credmint_status_timestamp_seconds)
        for: 1h
        labels: {severity: warning}
        annotations: {summary: "credmint status has not run for a day."}
