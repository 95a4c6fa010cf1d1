package cli

import (
	"regexp"

	"github.com/credmint/credmint/internal/problem"
	"github.com/credmint/credmint/internal/problem/advice"
	"github.com/credmint/credmint/pkg/manifests"
)

// secretName matches NAMESPACE/NAME and a Bundle's KIND/NAME. Messages quote what it matches, so it admits no other capitals: an API key has many.
var secretName = regexp.MustCompile(`^(Secret|ConfigMap|[a-z0-9-]+)/[a-z0-9.-]+$`)

// parseCredentials sorts the arguments of revoke or history into Secrets, and what may be names in IAM.
func parseCredentials(args []string) (secrets []manifests.Ref, inIAM []string, _ error) {
	for _, arg := range args {
		switch secret, err := manifests.ParseRef(arg); {
		case arg == "":
			return nil, nil, problem.Usage("an argument is empty", "name the Secret, as it is listed by", advice.Status())
		case err == nil && secretName.MatchString(arg):
			secrets = append(secrets, secret)
		default:
			inIAM = append(inIAM, arg)
		}
	}
	return secrets, inIAM, nil
}

// keyLike matches what may be an API key. One that starts with a dash is taken for an unknown flag, which cobra quotes.
var keyLike = regexp.MustCompile(`[\w-]{40,}`)
