package cli

import (
	"context"
	"fmt"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/credmint/credmint/pkg/mint"
)

func (v *invocation) history() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "history [NS/NAME | KEY_ID | SERVICE_ID]",
		Short: "List who changed what, and when",
		Long: `history lists each run that changed something: who ran it, and the keys, serial
numbers and roles that it made or removed. It needs no API key or age identity.`,
		Example: `  credmint history --output-dir demo --since 30d
  credmint history shop/web-tls --output-dir demo`,
		Args: cobra.MaximumNArgs(1), ValidArgsFunction: v.completeSecrets(),
	}
	var filter mint.HistoryFilter
	cmd.Flags().Var(durationValue{value: &filter.Since}, "since", "list only the runs within this time, like 30d")
	show := func(p *printer, report *mint.Report) {
		p.history(report.History)
		if len(report.History) == 0 {
			p.line("No such run is on record.")
		}
	}
	return v.runs(cmd, show, func(_ context.Context, o mint.Options) (*mint.Report, error) {
		switch secrets, inIAM, err := parseCredentials(cmd.Flags().Args()); {
		case err != nil:
			return mint.NewReport(), err
		case len(secrets) > 0:
			filter.Secret = &secrets[0]
		case len(inIAM) > 0:
			filter.InIAM = inIAM[0]
		}
		return mint.History(o, filter)
	})
}

func (p *printer) history(entries []mint.HistoryEntry) {
	for _, entry := range entries {
		p.line(entry.Time.Format(time.RFC3339) + "  " + entry.Command)
		who := "by " + entry.User
		if entry.Identity != "" {
			who += ", as " + entry.Identity
		}
		if c := entry.Cluster; c != nil {
			who += ", in cluster " + c.ID + " (" + c.Server + ")"
		}
		p.labelled("  ", who)
		revoked := "revoked key "
		if entry.Unfinished {
			revoked = "set out to revoke key "
			p.line("  cut short, or still going")
		}
		for _, event := range entry.Credentials {
			p.labelled("  ", strings.TrimSpace(event.Name+": "+describeEvent(event, revoked)))
			for _, permission := range event.Permissions {
				for _, line := range p.grantLines("    "+roleVerb(permission)+" ", permission.Permission, "") {
					fmt.Fprintln(p.w, line)
				}
			}
		}
		p.line("")
	}
}

func roleVerb(permission mint.HistoryPermission) string {
	done, intended := "granted", "set out to grant"
	if permission.Change == mint.Removed {
		done, intended = "removed", "set out to remove"
	}
	if permission.Unconfirmed {
		return intended
	}
	return done
}

func describeEvent(event mint.HistoryEvent, revokedLabel string) string {
	var parts []string
	add := func(label string, items []string) {
		if len(items) > 0 {
			parts = append(parts, label+strings.Join(items, ", "))
		}
	}
	add("", event.Actions)
	add("made key ", event.KeysMade)
	add(revokedLabel, event.KeysRevoked)
	add("made serial ", event.SerialsMade)
	add("replaced serial ", event.SerialsReplaced)
	add("stopped trusting serial ", event.SerialsRevoked)
	return strings.Join(parts, "; ")
}
