package tollbar_test

import (
	"io/fs"
	"os"
	"path/filepath"
	"reflect"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/tollbar/tollbar/internal/front/web"
	"github.com/tollbar/tollbar/internal/gate"
	"github.com/tollbar/tollbar/internal/state/store"
	"github.com/tollbar/tollbar/internal/testing/testkit"
)

// A front reads through Gate.View, and changes the state only through the gate, admin and identity.
func TestNoFrontTakesTheStore(t *testing.T) {
	takesStore := regexp.MustCompile(`\.State\(\)|\)\.Store\b`)
	testkit.Check(t, filepath.WalkDir("internal/front", func(path string, _ fs.DirEntry, err error) error {
		if err != nil || !strings.HasSuffix(path, ".go") || strings.HasSuffix(path, "_test.go") {
			return err
		}
		text, err := os.ReadFile(path)
		if found := takesStore.Find(text); found != nil {
			t.Errorf("%s has %s", path, found)
		}
		return err
	}))
}

// leadsToStore reports whether exported fields and methods lead from a type to something that can change the state.
func leadsToStore(t reflect.Type, seen map[reflect.Type]bool) bool {
	if seen[t] {
		return false
	}
	seen[t] = true
	var next []reflect.Type
	for method := range t.Methods() {
		if method.Name != "OpenScratch" && method.Name != "ScratchConfig" { // a scratch gate's state is its own
			next = append(next, method.Type)
		}
	}
	switch t.Kind() {
	case reflect.Pointer, reflect.Slice, reflect.Map:
		next = append(next, t.Elem())
	case reflect.Func:
		next = slices.AppendSeq(next, t.Outs())
	case reflect.Struct:
		for _, field := range reflect.VisibleFields(t) {
			if field.IsExported() {
				next = append(next, field.Type)
			}
		}
	}
	return t.Implements(reflect.TypeFor[store.Store]()) ||
		slices.ContainsFunc(next, func(t reflect.Type) bool { return leadsToStore(t, seen) })
}

func TestNothingThatAFrontIsGivenLeadsToTheStore(t *testing.T) {
	for given, want := range map[reflect.Type]bool{reflect.TypeFor[*web.Service](): false, reflect.TypeFor[*gate.Instance](): true} {
		if got := leadsToStore(given, map[reflect.Type]bool{}); got != want {
			t.Errorf("%v leads to the store: %v", given, got)
		}
	}
}
