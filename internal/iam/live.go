package iam

import (
	"context"
	"errors"
	"time"

	"github.com/credmint/credmint/internal/install"
	"github.com/credmint/credmint/internal/lists"
	"github.com/credmint/credmint/internal/parallel"
	"github.com/credmint/credmint/internal/problem"
	"github.com/credmint/credmint/internal/problem/advice"
	"github.com/credmint/credmint/internal/problem/words"
	"github.com/credmint/credmint/pkg/ibmcloud"
	"github.com/credmint/credmint/pkg/manifests"
)

// signInPatience keeps a command that needs no IAM from waiting long for it.
const signInPatience = 15 * time.Second

// CheckLive refuses to hand out keys of earlier runs that IAM shows to be replaced or revoked, as those of a
// restored backup may be. The run has no other need of IAM, so an account that cannot be read is only a warning.
// With allowStale, it refuses only keys that do not work.
func CheckLive(ctx context.Context, session *Session, inv *install.Inventory, allowStale bool, records []*install.Record) (manifests.Problems, error) {
	unchecked := func(cause error) manifests.Problems {
		return manifests.Problems{problem.New("credmint did not check that the API keys which it hands out still work: "+cause.Error(),
			"if this state is a restored copy, they may have been revoked; with the admin's key, run", advice.Verify())}
	}
	if len(records) == 0 {
		return nil, nil
	}
	limited, cancel := context.WithTimeout(ctx, signInPatience)
	defer cancel()
	if !session.CanSignIn() {
		dead, err := session.tryKeys(limited, records)
		if err != nil && len(dead) == 0 {
			return unchecked(problem.Causes(err)[0]), context.Cause(ctx)
		}
		return nil, refuseDead(dead)
	}
	a, err := session.signInFor(limited, inv)
	if err != nil {
		return unchecked(err), context.Cause(ctx)
	}
	surveys, err := surveyEach(ctx, a, records, surveyOptions{}, func(_ *install.Record, s survey) ([]survey, error) { return []survey{s}, nil })
	if err != nil {
		return unchecked(err), context.Cause(ctx)
	}
	return nil, judgeLive(inv, records, surveys, allowStale)
}

func judgeLive(inv *install.Inventory, records []*install.Record, surveys []survey, allowStale bool) (err error) {
	var dead []install.ID
	for i, s := range surveys {
		switch stale := s.checkNotStale(records[i], inv.History); {
		case stale != nil && (!allowStale || !s.keyWorks):
			err = errors.Join(err, stale)
		case s.id == nil && len(s.notOwned) == 0 && records[i].Orphaned:
			err = errors.Join(err, problem.Refuse(records[i].ID.String()+": its service ID is gone, so its key does not work",
				"it is no longer requested, so remove it:", advice.Retire("--prune")))
		case s.id == nil && len(s.notOwned) == 0:
			err = errors.Join(err, problem.Refuse(records[i].ID.String()+": its service ID is gone, so its key does not work", "to make it again, run", advice.Mint()))
		case s.id != nil && !s.keyWorks:
			dead = append(dead, records[i].ID)
		}
	}
	return errors.Join(err, refuseDead(dead))
}

// tryKeys asks for a token with each record's own key, which needs no admin. It returns those that IAM refuses.
func (s *Session) tryKeys(ctx context.Context, records []*install.Record) ([]install.ID, error) {
	endpoints, err := s.Endpoints.choose(s.recorded.Endpoint)
	if err != nil {
		return nil, err
	}
	return parallel.Collect(ctx, records, s.workers(), func(record *install.Record) ([]install.ID, error) {
		config := s.config
		config.Endpoints, config.APIKey = endpoints, record.Private.APIKey
		client, err := ibmcloud.Connect(ctx, config)
		if errors.Is(err, ibmcloud.ErrKeyRefused) {
			return []install.ID{record.ID}, nil
		} else if err == nil {
			client.Close()
		}
		return nil, err
	})
}

func refuseDead(dead []install.ID) error {
	if len(dead) == 0 {
		return nil
	}
	names, fix := lists.Map(dead, install.ID.String), advice.Rotate()
	for _, name := range names {
		fix = fix.With("--only", name)
	}
	return problem.Refuse("the key of "+words.List(names)+" was deleted or disabled, so it is not handed out",
		"if this state is a restored copy, use the latest; to replace the key, run", fix)
}
