package mint

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/credmint/credmint/internal/requests"
	"github.com/credmint/credmint/pkg/manifests"
	"github.com/credmint/credmint/pkg/state"
)

// Mint makes what is missing or no longer matches its request, and writes the
// manifests. With DryRun it is the plan. It takes nothing away.
func Mint(ctx context.Context, o Options, in Input) (*Report, error) {
	return command(o, state.Write, func(r *run) error {
		if err := errors.Join(r.checkStateFolder(), r.checkRecipients()); err != nil {
			return err
		}
		input, err := r.read(ctx, in, false)
		if err != nil {
			return err
		}
		p, err := r.planMint(ctx, in, input)
		if err != nil {
			return err
		}
		if err := r.execute(ctx, p); err != nil {
			return err
		}
		r.adviseAfterMint(p)
		return nil
	})
}

func (r *run) checkStateFolder() error {
	if name := r.store.Stranger(); name != "" {
		return usage(fmt.Sprintf("the folder %s holds %s and no state, and the state needs a folder of its own", r.StateDir, name),
			"give --state-dir a new or empty folder")
	}
	return nil
}

func (r *run) planMint(ctx context.Context, in Input, input *reading) (*plan, error) {
	problems := input.Problems
	if len(problems) == 0 && len(input.Requests) == 0 && len(input.Rules.Bindings)+len(input.Rules.AfterInstall) == 0 {
		return nil, usage(fmt.Sprintf("the input holds nothing to mint (%s read, %d skipped)",
			count(len(input.objects)+len(input.payload), "object"), len(input.Skipped)),
			"check the path, --platform and --feature-set; credmint reads CredentialsRequests, Certificates and some operators' resources")
	}
	p := &plan{kind: state.UnfinishedRun, saveAll: true, mints: true}
	problems.Add(r.accept(input.Set, in, p)...)
	r.orphan(input.Set, in.CloudOnly)
	placed, err := r.placeForMint(ctx, input, in.CloudOnly)
	if err != nil {
		return nil, err
	}
	problems.Add(placed...)
	problems.Add(r.planCertificates(p, intent{})...)
	if len(problems) > 0 {
		return nil, problems.Err()
	}
	if err := r.checkOutput(ctx, p, in.Adopt); err != nil {
		return nil, err
	}
	if err := r.planKeys(ctx, p, keyPolicy{grant: true, create: true, adopt: in.Adopt}); err != nil {
		return nil, err
	}
	return p, r.checkCluster(ctx)
}

// accept brings the records in line with the requests, in memory.
func (r *run) accept(set *requests.Set, in Input, p *plan) (problems manifests.Problems) {
	r.origins = map[manifests.Ref]requests.Origin{}
	for _, request := range set.Sorted() {
		r.origins[request.Secret] = request.Origin
		record, replaceable := r.recordFor(request)
		if !replaceable {
			problems.Add(request.Origin.Problem("", fmt.Sprintf("Secret %s already holds an earlier request's %s", request.Secret, record.Kind),
				"choose another name, or mint without this request and run credmint retire --prune first"))
			continue
		}
		record.Kind, record.Orphaned, record.Placement, record.Trust = request.Kind, false, request.Placement, request.Trust
		switch {
		case request.Kind == state.KindAPIKey:
			record.IBM.Requested = request.Grants
			if in.PassthroughKey != "" {
				r.passThrough(record, in.PassthroughKey)
			} else {
				p.cloud = append(p.cloud, record)
			}
		case request.TLS != nil:
			problems.Add(r.acceptCertificate(record, request)...)
		case request.Trust == nil:
			record.Private.Extra = request.Extra
			r.setWholeSecret(record, request.Shape, request.Extra)
			problems.Add(r.checkSize(record, dataSize(request.Extra))...)
		}
	}
	if in.PassthroughKey != "" {
		r.warn("every component gets the same key, which is not least privilege",
			"when this machine can reach IAM, mint without --passthrough-key-env")
	}
	if len(p.cloud) > 0 && r.install.Name == "" {
		problems.Add(usage("service IDs are named after the install, and it has no name", "pass --name NAME or --install-config FILE")...)
	}
	return problems
}

// recordFor finds or starts a request's record. One that stands for cloud
// resources or a CA is never replaced by another kind, which would lose track of them.
func (r *run) recordFor(request *requests.Request) (record *state.Record, ok bool) {
	record = r.records[request.Secret]
	switch {
	case record != nil && (record.Kind == request.Kind || record.TLS != nil && request.TLS != nil):
		return record, true
	case record != nil && (record.Kind.IsCloudKey() || record.Kind == state.KindCA):
		return record, false
	case record == nil:
		record = &state.Record{Secret: request.Secret}
		r.records[request.Secret] = record
	}
	record.TLS, record.Private = nil, state.Private{Data: record.Private.Data}
	if request.Kind == state.KindAPIKey {
		record.IBM = &state.IBM{}
	} else if request.TLS != nil {
		record.TLS = &state.TLS{}
	}
	return record, true
}

func (r *run) orphan(set *requests.Set, cloudOnly bool) {
	for _, record := range r.records {
		if set.Requests[record.Secret] == nil && (!cloudOnly || record.Kind.IsCloudKey()) {
			record.Orphaned = true
		}
	}
}

func (r *run) placeForMint(ctx context.Context, input *reading, cloudOnly bool) (manifests.Problems, error) {
	if cloudOnly {
		keys := r.recordsWhere(func(record *state.Record) bool {
			// With no namespaces to match, the copies that a selector gave stay as they are.
			selected := record.Placement.Selector != "" && !record.Orphaned &&
				slices.ContainsFunc(record.Copies, func(c state.Copy) bool { return !c.Orphaned })
			return record.Kind.IsCloudKey() && !selected
		})
		return r.placeCopies(keys, nil), nil
	}
	r.store.Catalog.Rules = input.Rules
	namespaces := input.Namespaces
	if r.Cluster != nil && input.Selects() {
		var err error
		if namespaces, err = r.namespacesNow(ctx); err != nil {
			return nil, err
		}
		input.live = map[string]bool{}
		for _, namespace := range namespaces {
			input.live[namespace.Name] = true
		}
	}
	problems := r.placeCopies(r.store.Sorted(), namespaces)
	objects := r.objectsFor(namespaces)
	created, missing := r.namespacesFor(objects, input)
	return slices.Concat(problems, missing), r.placeObjects(append(objects, created...))
}
