package diff_test

import (
	"reflect"
	"slices"
	"strings"
	"testing"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"sigs.k8s.io/yaml"

	"sluice.dev/sluice/templates/diff"
)

func objects(t *testing.T, texts ...string) []*unstructured.Unstructured {
	var out []*unstructured.Unstructured
	for _, text := range texts {
		object := &unstructured.Unstructured{}
		if err := yaml.Unmarshal([]byte(text), &object.Object); err != nil {
			t.Fatal(err)
		}
		out = append(out, object)
	}
	return out
}

func TestObjects(t *testing.T) {
	const same = "{kind: Service, metadata: {name: api}}"
	before := objects(t, same, "{apiVersion: apps/v1beta1, kind: Deployment, metadata: {name: api, namespace: shop}}", "{kind: Namespace, metadata: {name: old}}")
	after := objects(t, "{kind: Namespace, metadata: {name: new}}", "{apiVersion: apps/v1, kind: Deployment, metadata: {name: api, namespace: shop}}", same)
	want := diff.Result{Added: 1, Changed: 1, Removed: 1, Text: `--- Deployment shop/api
+++ Deployment shop/api
@@ -1,4 +1,4 @@
-apiVersion: apps/v1beta1
+apiVersion: apps/v1
 kind: Deployment
 metadata:
   name: api
--- /dev/null
+++ Namespace new
@@ -0,0 +1,3 @@
+kind: Namespace
+metadata:
+  name: new
--- Namespace old
+++ /dev/null
@@ -1,3 +0,0 @@
-kind: Namespace
-metadata:
-  name: old
`}
	if got := diff.Objects(before, after); got != want {
		t.Errorf("got %+v\nwant %+v", got, want)
	}
	if got := diff.Objects(before, before); got != (diff.Result{}) {
		t.Errorf("got %+v for equal renders", got)
	}
}

func secrets(t *testing.T, value, suffix, hexDigit string) []*unstructured.Unstructured {
	fill := strings.NewReplacer("VALUE", value, "SUFFIX", suffix, "SUM", strings.Repeat(hexDigit, 64)).Replace
	return objects(t,
		fill(`{kind: Secret, metadata: {name: db, annotations: {kubectl.kubernetes.io/last-applied-configuration: VALUE}}, data: {moved: VALUE, same: private}, stringData: {text: VALUE}}`),
		fill(`{kind: Secret, metadata: {name: generated-SUFFIX}, stringData: VALUE}`),
		fill(`{kind: Bundle, metadata: {name: b}, items: [{kind: Secret, data: {inner: VALUE}}]}`),
		fill(`{kind: Pod, metadata: {name: p, annotations: {checksum/secret: SUM}}, secretName: generated-SUFFIX}`),
	)
}

func TestSecretsAreMaskedButChangesShow(t *testing.T) {
	before, after := secrets(t, "private-one", "bcdfghkmt2", "a"), secrets(t, "private-two", "2tmkhgfdcb", "b")
	got := diff.Objects(before, after).Text
	for _, want := range []string{
		"-  moved: (hidden)\n+  moved: (hidden, changed)\n   same: (hidden)\n", "+  text: (hidden, changed)", "+    inner: (hidden, changed)",
		"-secretName: generated-(hash 1)", "+secretName: generated-(hash 2)", "+    checksum/secret: (hash 4)",
	} {
		if !strings.Contains(got, want) {
			t.Errorf("the diff lacks %q:\n%s", want, got)
		}
	}
	// Text that does not depend on the values can reveal nothing about them.
	if other := diff.Objects(secrets(t, "1", "cccccccccc", "c"), secrets(t, "x", "4444444444", "d")).Text; other != got {
		t.Errorf("the diff depends on the values:\n%s\n%s", got, other)
	}
	for _, text := range []string{got, diff.Objects(nil, after).Text, diff.Objects(before, nil).Text} {
		if strings.Contains(text, "private") {
			t.Errorf("a value shows:\n%s", text)
		}
	}
	if !reflect.DeepEqual(after, secrets(t, "private-two", "2tmkhgfdcb", "b")) {
		t.Error("the objects were changed")
	}
}

func TestControlCharactersAreEscaped(t *testing.T) {
	if got := diff.Objects(nil, objects(t, `{kind: X, metadata: {name: "a\n\e[2J"}, text: "\e[2J\r"}`)); got.Added != 1 || strings.ContainsAny(got.Text, "\x1b\r") {
		t.Errorf("got %q", got.Text)
	}
}

func TestFields(t *testing.T) {
	got := diff.Fields(
		objects(t, "{kind: Pod, metadata: {name: p}, env: [{value: a}, {value: b}], args: [a], old: 1}", "{kind: Job, metadata: {name: j}}"),
		objects(t, "{kind: Pod, metadata: {name: p}, env: [{value: a}, {value: c}], args: [a, b]}"),
	)
	if want := []string{"Job j: in one render only", "Pod p: args", "Pod p: env[1].value", "Pod p: old"}; !slices.Equal(got, want) {
		t.Errorf("got %q, want %q", got, want)
	}
}
