package delivery

import (
	"strings"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"

	"github.com/credmint/credmint/internal/install"
	"github.com/credmint/credmint/internal/install/change"
	"github.com/credmint/credmint/pkg/manifests"
)

// situation is a Secret that the state has in its third generation. At first the cluster has just the same.
type situation struct {
	inv    *install.Snapshot
	record *install.Record
	live   *corev1.Secret
}

func newSituation() *situation {
	ref := manifests.Ref{Namespace: "openshift-cluster-csi-drivers", Name: "ibm-cloud-credentials"}
	record := &install.Record{ID: install.IDOf(ref), Kind: install.KindAPIKey, IBM: &install.IBM{}, Copies: []install.Copy{{Namespace: ref.Namespace}}}
	install.APIKey("current").PutIn(record, install.Stamp{Generation: 3}, time.Time{})
	inv := &install.Snapshot{Install: install.Install{ID: "ours", Generation: 5}, Records: install.Records{install.IDOf(ref): record}}
	live := inv.Manifest(inv.Secrets()[0])
	live.Data = install.APIKey("current").Data
	return &situation{inv, record, live}
}

func (s *situation) holds(key, generation string) {
	s.live.Data, s.live.Annotations[manifests.GenerationAnnotation] = install.APIKey(key).Data, generation
}

func (s *situation) loseMerge() {
	s.holds("theirs", "3")
	s.record.Revision, s.live.Annotations[manifests.RevisionAnnotation] = "kept", "dropped"
	s.inv.History = install.NewHistory([]*install.Run{{ID: "kept", Generation: 3}, {ID: "dropped", Generation: 3}})
}

func (s *situation) item(t *testing.T, inv *install.Snapshot) *item {
	it := allItems(inv)[0]
	if s.live != nil {
		object, err := runtime.DefaultUnstructuredConverter.ToUnstructured(s.live)
		if err != nil {
			t.Fatal(err)
		}
		it.live, it.liveSecret = &unstructured.Unstructured{Object: object}, s.live
	}
	return it
}

func TestWhatIsWrittenAndWhatStopsIt(t *testing.T) {
	t.Parallel()
	for name, c := range map[string]struct {
		edit     func(*situation)
		action   change.Action
		obstacle string
		// forceHelps means that --force lifts the obstacle.
		forceHelps bool
	}{
		"current":         {func(*situation) {}, change.Keep, "", false},
		"missing":         {func(s *situation) { s.live = nil }, change.Create, "", false},
		"older":           {func(s *situation) { s.holds("old", "2") }, change.Update, "", false},
		"someone's entry": {func(s *situation) { s.live.Data["theirs"] = []byte("x") }, change.Keep, "", false},
		"a dropped entry": {func(s *situation) {
			s.holds("current", "2")
			s.live.Data["old"], s.record.Dropped = []byte("x"), []string{"old"}
		}, change.Update, "", false},
		"ccoctl's":          {func(s *situation) { s.live.Annotations = nil }, change.Update, "did not adopt", true},
		"ccoctl's, adopted": {func(s *situation) { s.live.Annotations, s.record.IBM.Adopted = nil, true }, change.Update, "", false},
		"an unknown run's": {func(s *situation) {
			s.holds("other", "1")
			s.live.Annotations[manifests.RevisionAnnotation] = "unknown"
		}, change.Update, "newer than this state", true},
		"a key that lost a merge": {(*situation).loseMerge, change.Update, "", false},
		"a certificate that lost a merge": {func(s *situation) {
			s.loseMerge()
			s.record.IBM, s.record.TLS = nil, &install.TLS{}
		}, change.Update, "git merge", true},
		"newer":            {func(s *situation) { s.holds("new", "4") }, change.Update, "newer than this state", true},
		"diverged":         {func(s *situation) { s.holds("other", "3") }, change.Update, "newer than this state", true},
		"refreshed":        {func(s *situation) { s.holds("new", "refresh-keys") }, change.Update, "refresh-keys ran", true},
		"another install":  {func(s *situation) { s.live.Annotations[manifests.InstallAnnotation] = "other" }, change.Update, "another install", true},
		"someone else's":   {func(s *situation) { s.live.Annotations, s.live.Data = nil, nil }, change.Update, "did not make it", true},
		"another type":     {func(s *situation) { s.live.Type = corev1.SecretTypeTLS }, change.Update, "type is immutable", false},
		"immutable, older": {func(s *situation) { s.holds("old", "2"); s.live.Immutable = new(true) }, change.Update, "marked immutable", false},
		"an orphan, taken": {func(s *situation) { s.record.Copies[0].Orphaned, s.live.Annotations = true, nil }, change.Orphan, "", false},
		"an operator's stub": {func(s *situation) {
			s.record.IBM, s.record.TLS, s.record.Private.Extra = nil, &install.TLS{}, map[string][]byte{"password": []byte("ours")}
			s.live.Annotations, s.live.Data = nil, map[string][]byte{"password": []byte("theirs")}
		}, change.Update, "", false},
	} {
		s := newSituation()
		c.edit(s)
		it := s.item(t, s.inv)
		obstacles, forced := guard{before: s.inv, ownsCluster: true}.obstacles(it), guard{before: s.inv, force: true}.obstacles(it)
		if got := it.difference().Action; got != c.action {
			t.Errorf("%s: the action is %s, want %s", name, got, c.action)
		}
		if (len(obstacles) > 0) != (c.obstacle != "") || !strings.Contains(obstacles.Error(), c.obstacle) || (len(forced) < len(obstacles)) != c.forceHelps {
			t.Errorf("%s: the obstacles are %q, and with force %q", name, obstacles, forced)
		}
	}
}

func TestANewKeyMayReplaceARefreshedOneButNotALaterRuns(t *testing.T) {
	t.Parallel()
	for generation, refused := range map[string]bool{"refresh-keys": false, "2": false, "4": true} {
		s := newSituation()
		s.holds("other", generation)
		preview := (&install.Inventory{Snapshot: *s.inv}).Clone()
		install.APIKey("next").PutIn(preview.Records[s.record.ID], preview.NextStamp(), time.Time{})
		if obstacles := (guard{before: s.inv}).obstacles(s.item(t, &preview.Snapshot)); (len(obstacles) > 0) != refused {
			t.Errorf("generation %s: %q", generation, obstacles)
		}
	}
}

func TestOnlyOurOwnSecretIsDeleted(t *testing.T) {
	t.Parallel()
	for install, want := range map[string]change.Action{"ours": change.Delete, "other": change.Keep, "": change.Keep} {
		s := newSituation()
		s.live.Annotations[manifests.InstallAnnotation] = install
		if got := s.item(t, s.inv).removal().change.Action; got != want {
			t.Errorf("written by %q: %s, want %s", install, got, want)
		}
	}
}

func TestVerifyGivesEachFindingItsFix(t *testing.T) {
	t.Parallel()
	for fix, edit := range map[string]func(*situation){
		"":                           func(*situation) {},
		"credmint apply":             func(s *situation) { s.holds("old", "2") },
		"credmint apply --force":     func(s *situation) { s.holds("new", "9") },
		"credmint retire --prune":    func(s *situation) { s.record.Copies[0].Orphaned = true },
		"kubectl delete Secret ibm-": func(s *situation) { s.live.Type = corev1.SecretTypeTLS },
	} {
		s := newSituation()
		edit(s)
		if finding := newVerifier(s.inv).verify(s.item(t, s.inv)); !strings.Contains(finding.Hint, fix) || (finding.Message == "") != (fix == "") {
			t.Errorf("got %+v, want the fix %q", finding, fix)
		}
	}
}
