// Package metrics writes the status of installs in Prometheus's text format.
// Every time is a timestamp, so that a file which is no longer refreshed still raises its alerts.
package metrics

import (
	"cmp"
	"io"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/common/expfmt"

	"github.com/credmint/credmint/internal/assess"
	"github.com/credmint/credmint/internal/lists"
	"github.com/credmint/credmint/internal/problem/words"
	"github.com/credmint/credmint/pkg/mint"
)

// metric is a gauge's name and help.
type metric struct{ name, help string }

// These have cert-manager's names and labels, so that its alert rules apply.
var (
	expiration = metric{"certmanager_certificate_expiration_timestamp_seconds", "When the certificate, or a CA above it, expires."}
	renewal    = metric{"certmanager_certificate_renewal_timestamp_seconds", "When the certificate is due for renewal."}
	notBefore  = metric{"certmanager_certificate_not_before_timestamp_seconds", "The certificate's notBefore."}
	notAfter   = metric{"certmanager_certificate_not_after_timestamp_seconds", "The certificate's notAfter."}
	ready      = metric{"certmanager_certificate_ready_status", "Whether the certificate is issued and valid."}
)

var (
	readable    = metric{"credmint_status_success", "Whether status could read the install's state, and its cluster if one was named."}
	checked     = metric{"credmint_status_timestamp_seconds", "When status ran."}
	cutShort    = metric{"credmint_run_unfinished", "Whether the last run was cut short, or is still going."}
	undelivered = metric{"credmint_undelivered_objects", "How many objects the cluster lacks, or has an old version of."}
	conditions  = metric{"credmint_conditions", "How many conditions the install has, by reason and by who can end them."}
	attention   = metric{"credmint_needs_person", "Whether a condition needs a person."}
	oldestKey   = metric{"credmint_api_key_oldest_created_timestamp_seconds", "When the oldest live API key was made, superseded ones included."}
	keyDue      = metric{"credmint_api_key_due_timestamp_seconds", "When the current API key is due for rotation."}
	csrWaiting  = metric{"credmint_csr_waiting_since_timestamp_seconds", "When the CSR that waits for its reply was written."}
	rotating    = metric{"credmint_rotation_started_timestamp_seconds", "When the rotation that is not yet retired began."}
)

// Write prints the metrics of these installs, in a stable order.
func Write(w io.Writer, installs []mint.InstallStatus, now time.Time) error {
	all := gauges{prometheus.NewRegistry(), map[metric]*prometheus.GaugeVec{}}
	for _, install := range installs {
		all.addInstall(install, now)
	}
	families, err := all.registry.Gather()
	for _, family := range families {
		_, writeErr := expfmt.MetricFamilyToText(w, family)
		err = cmp.Or(err, writeErr)
	}
	return err
}

type gauges struct {
	registry *prometheus.Registry
	byMetric map[metric]*prometheus.GaugeVec
}

func (g gauges) addInstall(install mint.InstallStatus, now time.Time) {
	labels := prometheus.Labels{"folder": install.Folder, "install": install.Install.Name}
	g.setFlag(readable, labels, install.Error == "")
	g.setTime(checked, labels, now)
	if install.Install.ID == "" {
		return
	}
	g.setFlag(cutShort, labels, install.Install.Unfinished)
	if install.Target != nil && install.Error == "" {
		lacking := lists.Filter(install.Cluster, func(s *mint.Step) bool { return s.Action != mint.Keep })
		g.set(undelivered, labels, float64(len(lacking)))
	}
	counts := map[[2]string]float64{}
	for _, c := range install.Conditions {
		counts[[2]string{string(c.Reason), string(c.Needs)}]++
	}
	for kind, count := range counts {
		g.set(conditions, with(labels, prometheus.Labels{"reason": kind[0], "needs": kind[1]}), count)
	}
	g.setFlag(attention, labels, slices.ContainsFunc(install.Conditions, func(c mint.Condition) bool { return c.Needs == assess.Person }))
	for _, step := range install.Credentials {
		g.addCredential(step, labels, now)
	}
}

func (g gauges) addCredential(step *mint.Step, install prometheus.Labels, now time.Time) {
	namespace, secret, _ := strings.Cut(step.Name, "/")
	labels := with(install, prometheus.Labels{"namespace": namespace, "secret": secret})
	g.setTime(csrWaiting, labels, step.WaitingSince)
	g.setTime(rotating, labels, step.RotatingSince)
	g.setTime(oldestKey, labels, step.OldestKey)
	c := step.Certificate
	if c == nil {
		g.setTime(keyDue, labels, step.Due)
		return
	}
	labels = with(labels, prometheus.Labels{"name": c.Name, "issuer_name": c.IssuerName, "issuer_kind": c.IssuerKind, "issuer_group": c.IssuerGroup})
	g.setTime(expiration, labels, step.Expires)
	g.setTime(renewal, labels, step.Due)
	g.setTime(notBefore, labels, c.NotBefore)
	g.setTime(notAfter, labels, c.NotAfter)
	isValid := !now.Before(c.NotBefore) && now.Before(step.Expires)
	for condition, holds := range map[string]bool{"True": isValid, "False": !isValid, "Unknown": false} {
		g.setFlag(ready, with(labels, prometheus.Labels{"condition": condition}), holds)
	}
}

func with(labels, more prometheus.Labels) prometheus.Labels {
	maps.Copy(more, labels)
	return more
}

func (g gauges) set(m metric, labels prometheus.Labels, value float64) {
	if g.byMetric[m] == nil {
		g.byMetric[m] = prometheus.NewGaugeVec(prometheus.GaugeOpts{Name: m.name, Help: m.help}, slices.Collect(maps.Keys(labels)))
		g.registry.MustRegister(g.byMetric[m])
	}
	// Prometheus's format escapes only line breaks, and people read it in terminals too.
	escaped := prometheus.Labels{}
	for name, text := range labels {
		escaped[name] = words.Printable(text)
	}
	g.byMetric[m].With(escaped).Set(value)
}

// setTime leaves out a time that is zero.
func (g gauges) setTime(m metric, labels prometheus.Labels, t time.Time) {
	if !t.IsZero() {
		g.set(m, labels, float64(t.Unix()))
	}
}

func (g gauges) setFlag(m metric, labels prometheus.Labels, on bool) {
	value := 0.0
	if on {
		value = 1
	}
	g.set(m, labels, value)
}
