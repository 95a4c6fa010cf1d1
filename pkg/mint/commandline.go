package mint

import (
	"slices"
	"strings"

	"github.com/credmint/credmint/pkg/manifests"
)

// commandLine is a command as the history shows it: its name, and those of its flags that say what it was to do.
type commandLine []string

func (l commandLine) with(flag string, given bool) commandLine {
	if given {
		return append(slices.Clone(l), flag)
	}
	return l
}

// withEach adds each Secret after the flag or, if the flag is "", as an argument.
func (l commandLine) withEach(flag string, secrets []manifests.Ref) commandLine {
	for _, secret := range secrets {
		l = l.with(strings.TrimSpace(flag+" "+secret.String()), true)
	}
	return l
}

// text is the whole line, with the flags by which the user has consented to something.
func (l commandLine) text(o Options) string {
	l = l.withEach("--only", o.Only).with("--assume-delivered", o.AssumeDelivered).with("--force", o.Force || o.IgnoreConsumers).with("--restart", o.Restart)
	l = l.with("--add-cluster", o.AddCluster)
	for _, id := range o.ForgetClusters {
		l = l.with("--forget-cluster "+id, true)
	}
	return strings.Join(l, " ")
}
