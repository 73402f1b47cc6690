package expr

import (
	"encoding/json"
	"errors"
	"maps"
	"slices"
	"strings"

	"cel.dev/cel-go/common/ast"

	"github.com/tollbar/tollbar/internal/text/hint"
)

const varsName = "vars"

// Data is a policy's `vars`.
type Data struct {
	Values map[string]any // JSON values
	// Secrets holds, by a var's name, the values of the environment variables in it, and the secrets that it spells
	// out. No explanation or error shows them.
	Secrets map[string][]string
}

// visitVars checks the names that follow `vars`, and notes which var is read.
func (r *rewriter) visitVars(root ast.Expr, steps []step) {
	read := slices.Collect(maps.Keys(r.data.Values))
	if len(steps) > 0 && steps[0].named {
		read = []string{steps[0].name}
	}
	r.Vars = append(r.Vars, read...)
	var value any = r.data.Values
	label := varsName
	for _, s := range steps {
		members, isMap := value.(map[string]any)
		if !s.named || !isMap {
			return
		}
		member, exists := members[s.name]
		if !exists {
			names := slices.Sorted(maps.Keys(members))
			// A shared file may test for a var that few policies set, but not for one that is a slip away from another.
			if !s.probes || hint.Nearest(s.name, names) != "" {
				r.fail(root, "`%s` has no `%s`%s", label, s.name, missingVarAdvice(s.name, names))
			}
			return
		}
		value, label = member, label+"."+s.name
	}
}

func missingVarAdvice(name string, names []string) string {
	if len(names) == 0 {
		return "; set it under `vars` at the top of the policy"
	}
	return hint.Choices(name, names)
}

// numberInVars returns the number that e names, as vars.budget.EUR may, unless it is a secret.
func (r *rewriter) numberInVars(e ast.Expr) (json.Number, bool) {
	root, steps := chain(e)
	if r.data == nil || !r.isVariable(root, varsName) || len(steps) == 0 || r.data.Secrets[steps[0].name] != nil {
		return "", false
	}
	var value any = r.data.Values
	for _, s := range steps {
		members, _ := value.(map[string]any)
		value = members[s.name]
	}
	number, ok := value.(json.Number)
	return number, ok
}

// MayReadSecret reports whether e's value may be made from a secret, and so must not be shown.
func (e *Expr) MayReadSecret(s *Scope) bool { return e.secrets(s.Lets) != nil }

// secrets returns the secrets that e may read, itself or through `let` values.
func (e *Expr) secrets(lets map[string]*Expr) (all []string) {
	if e.data == nil || len(e.data.Secrets) == 0 {
		return nil
	}
	parts := []*Expr{e}
	for i := 0; i < len(parts); i++ {
		for _, name := range parts[i].Vars {
			all = append(all, e.data.Secrets[name]...)
		}
		for _, use := range parts[i].Lets {
			if let := lets[use.Path[0]]; let != nil && !slices.Contains(parts, let) {
				parts = append(parts, let)
			}
		}
	}
	return all
}

// hideSecrets drops the shown values that may have been made from a secret: where e reads such a var, all but
// those of the call's own variables and of the other vars.
func (e *Expr) hideSecrets(s *Scope, values map[string]string) {
	if !e.MayReadSecret(s) {
		return
	}
	maps.DeleteFunc(values, func(label, _ string) bool {
		steps := strings.FieldsFunc(label, func(r rune) bool { return r == '.' || r == '[' })
		if strings.HasPrefix(label, varsName+".") {
			return e.data.Secrets[steps[1]] != nil
		}
		return !slices.Contains(CallVars, steps[0])
	})
}

// readsSecret reports whether a part of an expression may read a secret.
func (f frame) readsSecret(e ast.Expr) (reads bool) {
	if f.expr.data == nil || len(f.expr.data.Secrets) == 0 {
		return false
	}
	isPlain := map[int64]bool{} // by the id of a `vars`, whether it names a var with no secret
	each(e, func(part ast.Expr) {
		if root, steps := chain(part); len(steps) > 0 && steps[0].named {
			isPlain[root.ID()] = f.expr.data.Secrets[steps[0].name] == nil
		}
	})
	each(e, func(part ast.Expr) {
		name, let := part.AsIdent(), f.scope.Lets[part.AsIdent()]
		reads = reads || f.bound[name].isSecret || name == varsName && !isPlain[part.ID()] ||
			let != nil && let.secrets(f.scope.Lets) != nil
	})
	return reads
}

var errOnSecret = errors.New("it fails on a value under `vars` that is a secret, and is not shown")

// hideSecretsIn replaces an error that quotes a secret, whole or cut short, in any case.
func (e *Expr) hideSecretsIn(s *Scope, err error) error {
	const telling = 8 // bytes
	for _, secret := range e.secrets(s.Lets) {
		start := strings.ToValidUTF8(secret[:min(len(secret), telling)], "")
		if strings.Contains(strings.ToLower(err.Error()), strings.ToLower(start)) {
			return errOnSecret
		}
	}
	return err
}
