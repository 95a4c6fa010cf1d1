package input

import (
	"github.com/credmint/credmint/internal/pki"
	"github.com/credmint/credmint/pkg/manifests"
	"github.com/credmint/credmint/pkg/tls"
)

// ReadReplies reads the files that a signer has sent.
func ReadReplies(paths []string) (replies []pki.Reply, problems manifests.Problems) {
	for _, path := range paths {
		data, err := manifests.ReadText(path)
		if err != nil {
			problems.Add(manifests.Problem{File: path, Message: err.Error(), Hint: "name the files that the signer has sent"})
			continue
		}
		bundle, err := tls.ReadBundle(data)
		if err != nil {
			problems.Add(manifests.Problem{File: path, Message: err.Error(), Hint: "name the signer's reply, not the CSR"})
			continue
		}
		replies = append(replies, pki.Reply{File: path, Bundle: bundle})
	}
	return replies, problems
}
