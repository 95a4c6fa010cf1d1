package acme

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"sync"
	"time"

	acmez "github.com/mholt/acmez/v3/acme"

	"github.com/credmint/credmint/internal/install"
	"github.com/credmint/credmint/internal/lists"
	"github.com/credmint/credmint/internal/problem"
)

// challenge is an authorization that waits for a TXT record.
type challenge struct {
	acmez.Challenge
	authorization acmez.Authorization
	txt           install.TXT
}

// authorize proves each of the order's names. It removes their records afterwards, unless the run is being stopped.
func (o *order) authorize(ctx context.Context) error {
	defer o.client.lock(Names(o.Record.TLS.Request.Profile))()
	challenges, err := o.challenges(ctx)
	if err != nil {
		return err
	}
	open := &o.Record.TLS.ACME
	for _, c := range challenges {
		if !slices.ContainsFunc(open.TXT, func(txt install.TXT) bool { return txt.Name == c.txt.Name && txt.Value == c.txt.Value }) {
			open.TXT = append(slices.Clip(open.TXT), c.txt)
		}
	}
	if err := o.Save(); err != nil {
		return err
	}
	err = o.prove(ctx, challenges)
	if ctx.Err() == nil {
		_ = o.client.RemoveRecords(ctx, o.Records, o.Record, o.Now) // What stays is tried again, and reported, at the end of the run.
	}
	return err
}

// lock takes the names in one order, so that two callers cannot wait for each other.
func (c *Client) lock(names []string) (unlock func()) {
	var held []*sync.Mutex
	for _, name := range lists.Distinct(lists.Map(names, func(name string) string { return strings.TrimPrefix(name, "*.") })) {
		lock, _ := c.names.get(name, func() (*sync.Mutex, error) { return &sync.Mutex{}, nil })
		lock.Lock()
		held = append(held, lock)
	}
	return func() {
		for _, lock := range held {
			lock.Unlock()
		}
	}
}

func (o *order) challenges(ctx context.Context) (all []challenge, _ error) {
	request := o.Record.TLS.Request.ACME
	for _, address := range o.state.Authorizations {
		authorization, err := o.session.GetAuthorization(ctx, o.account, address)
		if err != nil {
			return nil, err
		}
		name := authorization.IdentifierValue()
		solver, isOrdered := request.Solvers[name]
		i := slices.IndexFunc(authorization.Challenges, func(c acmez.Challenge) bool { return c.Type == acmez.ChallengeTypeDNS01 })
		switch {
		case authorization.Status == acmez.StatusValid:
			continue
		case !isOrdered:
			return nil, fmt.Errorf("the server asks for proof of %q, which was not ordered", name)
		case i < 0:
			return nil, fmt.Errorf("the server offers no DNS-01 challenge for %s", name)
		}
		c := challenge{Challenge: authorization.Challenges[i], authorization: authorization}
		if o.client.DNSCommand != "" {
			solver = install.Solver{}
		}
		c.txt = install.TXT{Value: c.DNS01KeyAuthorization(), Solver: solver, Account: request.Account, Since: o.Now}
		if c.txt.Name, err = o.client.delegate(ctx, "_acme-challenge."+authorization.Identifier.Value+"."); err != nil {
			return nil, err
		}
		all = append(all, c)
	}
	return all, nil
}

// prove takes each step for all the challenges before the next step, so that their waits overlap.
func (o *order) prove(ctx context.Context, challenges []challenge) error {
	for _, step := range []func(context.Context, challenge) error{o.publish, o.awaitRecord, o.askToValidate, o.awaitValidation} {
		for _, c := range challenges {
			if err := step(ctx, c); err != nil {
				return err
			}
		}
	}
	return nil
}

func (o *order) publish(ctx context.Context, c challenge) error {
	return o.client.edit(ctx, present, c.txt, o.Records[c.txt.Account])
}

func (o *order) awaitRecord(ctx context.Context, c challenge) error {
	return o.client.await(ctx, c.txt)
}

func (o *order) askToValidate(ctx context.Context, c challenge) error {
	if c.Status != acmez.StatusPending {
		return nil // A run that was killed has asked already.
	}
	_, err := o.session.InitiateChallenge(ctx, o.account, c.Challenge)
	if isFinal(err) {
		return nil // The server may be refusing a repeat of a request whose answer was lost. The authorization shows the outcome.
	}
	return err
}

func (o *order) awaitValidation(ctx context.Context, c challenge) error {
	_, err := o.session.PollAuthorization(ctx, o.account, c.authorization)
	if isFinal(err) {
		return problem.Refuse("the ACME server did not accept the proof of "+c.authorization.IdentifierValue()+": "+brief(err),
			"check that it sees the same DNS as this machine, and that no CAA record forbids it; "+rerun)
	}
	return err
}

// longestCleanup is for how long the removal of a record is tried. Its solver may be gone for good, and the record does no harm.
const longestCleanup = 7 * 24 * time.Hour

// RemoveRecords takes a certificate's TXT records out of the DNS, and out of its record.
func (c *Client) RemoveRecords(ctx context.Context, records install.Records, record *install.Record, now time.Time) (failures error) {
	var left []install.TXT
	for _, txt := range record.TLS.ACME.TXT {
		err := c.edit(ctx, cleanup, txt, records[txt.Account])
		if err == nil {
			continue
		}
		hint := "the next run tries again"
		if now.Sub(txt.Since) < longestCleanup {
			left = append(left, txt)
		} else {
			hint = "remove the value " + txt.Value + " by hand"
		}
		failures = errors.Join(failures, problem.Refuse(record.ID.String()+": a TXT record of "+txt.Name+" may still be there: "+err.Error(), hint))
	}
	record.TLS.ACME.TXT = left
	return failures
}
