package workloads_test

import (
	"encoding/base64"
	"testing"

	"github.com/credmint/credmint/internal/testkit/clitest"
)

const (
	pkcs8       = "privateKey: {encoding: PKCS8}"
	brokerNames = "dnsNames: [bus-kafka-bootstrap, bus-kafka-bootstrap.shop.svc, '*.bus-kafka-brokers', '*.bus-kafka-brokers.shop.svc']"
	listenerKey = "brokerCertChainAndKey: {secretName: listener, certificate: tls.crt, key: tls.key}"
)

func kafka(listenerType, configuration string) string {
	return "---\n{apiVersion: kafka.strimzi.io/v1, kind: Kafka, metadata: {name: bus, namespace: shop}, spec: {kafka: {listeners: [" +
		"{name: plain, type: internal}, {name: tls, tls: true, type: " + listenerType + ", configuration: {" + configuration + "}}]}}}\n"
}

func TestVerifyKafkaListeners(t *testing.T) {
	t.Parallel()
	certificate := func(lines ...string) string { return clitest.Certificate("shop/listener", "root", lines...) }
	internal := kafka("internal", listenerKey)
	for name, c := range map[string]struct {
		input    string
		findings []string
	}{
		"sound":                  {internal + certificate(pkcs8, brokerNames), nil},
		"no Secret":              {internal, []string{"nothing provides Secret shop/listener"}},
		"one from elsewhere":     {internal + secret("shop/listener", "", ""), nil},
		"the default encoding":   {internal + certificate(brokerNames), []string{"PKCS#8.*privateKey.encoding"}},
		"Ed25519":                {internal + certificate(brokerNames, "privateKey: {algorithm: Ed25519}"), nil},
		"another entry":          {kafka("route", "brokerCertChainAndKey: {secretName: listener, certificate: a.crt, key: tls.key}") + certificate(pkcs8, brokerNames), []string{`no entry "a.crt"`}},
		"no entry named":         {kafka("route", "brokerCertChainAndKey: {secretName: listener}"), []string{"needs secretName, certificate and key"}},
		"no brokers":             {internal + certificate(pkcs8, "dnsNames: [bus-kafka-bootstrap, '*.shop.svc']"), []string{`cover \*.bus-kafka-brokers, \*.bus-kafka-brokers.shop.svc,`}},
		"brokers by other names": {kafka("internal", listenerKey+", advertisedHostTemplate: a") + certificate(pkcs8, "dnsNames: [bus-kafka-bootstrap, '*.shop.svc']"), nil},
		"the cluster's domain":   {kafka("internal", listenerKey+", useServiceDnsDomain: true") + certificate(pkcs8, brokerNames), []string{"svc.cluster.local"}},
		"an external listener":   {kafka("loadbalancer", listenerKey) + certificate(pkcs8, "dnsNames: [bus.example.com]"), nil},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			verifiesAlike(t, c.input, c.findings...)
		})
	}
}

func TestVerifyReadsAListenersOwnSecret(t *testing.T) {
	t.Parallel()
	certificate, key := outsideCA(t, "Kafka")
	encoded := func(text string) string { return base64.StdEncoding.EncodeToString([]byte(text)) }
	own := secret("shop/listener", "", "data: {tls.crt: "+encoded(certificate)+", tls.key: "+encoded(key)+"}")
	verifiesAlike(t, kafka("internal", listenerKey)+own, "PKCS#8.*openssl", "does not cover bus-kafka-bootstrap")
}
