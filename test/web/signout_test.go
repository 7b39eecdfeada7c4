//go:build interop

package web_test

import (
	"fmt"
	"net/http"
	"net/http/httptest"
	"testing"

	"github.com/clew-project/clew/client"
	"github.com/clew-project/clew/test/rig"
)

func TestSigningOut(t *testing.T) {
	c := rig.StartFor(t, rig.Config{RM: rig.Clew})
	page := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) { fmt.Fprint(w, "<html>her own page") }))
	defer page.Close()
	cluster, err := client.New(client.Config{Dir: c.ConfDir, User: "alice"})
	rig.Check(t, err)
	defer cluster.Close()
	id, err := cluster.Submit(t.Context(), client.Submission{Unmanaged: true})
	rig.Check(t, err)
	master, err := cluster.RegisterUnmanaged(t.Context(), id, client.Registration{TrackingURL: page.URL})
	rig.Check(t, err)
	defer master.Close()

	b, home := openBrowser(t), "http://"+c.Addr.Web
	b.visit(home + "/#/apps/" + id.String())
	b.signIn("alice")
	b.sees("Sign out")
	b.click("a.button", "Application UI")
	b.sees("her own page")
	opened := evaluate[string](b, "location.href")
	b.visit(home)
	b.resize(390, 800)
	b.sees("Sign out")
	b.snap("signed-in-narrow")
	b.click("#top button", "Sign out")
	// A page that is still loading says "Sign in" too, and leaving it would cut the request short.
	b.await(`!document.body.innerText.includes("Sign out")`)
	b.sees("Sign in")
	for _, address := range []string{opened, home + "/proxy/" + id.String() + "/"} {
		b.visit(home)
		b.sees("Overview")
		b.visit(address)
		b.sees("pages are for its owner")
	}
}
