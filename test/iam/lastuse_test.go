package iam_test

import (
	"net/http"
	"net/url"
	"testing"
	"time"

	"github.com/credmint/credmint/internal/testkit/clitest"
	"github.com/credmint/credmint/pkg/ibmcloud/sandbox"
)

func TestRetireWarnsOfAKeyThatWasUsedAfterItsRotation(t *testing.T) {
	t.Parallel()
	w := &clitest.World{}
	*w = *clitest.NewWith(t, sandbox.Options{Now: w.Now})
	w.Must("mint", "-f", w.Write("input.yaml", shop), "--name", "demo", "--resource-group-name", clitest.Group)
	old := w.APIKey(scaler)
	w.Ahead += time.Hour
	w.Must("rotate", "--all")
	retire := []string{"retire", "--assume-delivered", "--yes"}

	w.Ahead += time.Hour
	response, err := http.PostForm(w.Env["IBMCLOUD_IAM_API_ENDPOINT"]+"/identity/token",
		url.Values{"grant_type": {"urn:ibm:params:oauth:grant-type:apikey"}, "apikey": {old}})
	w.Check(err)
	w.Check(response.Body.Close())
	w.Must(retire...).Says(`uploader .*\(last used `).Warns(scaler, "--force").NoWarning(uploader)
}
