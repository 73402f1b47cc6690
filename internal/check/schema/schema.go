// Package schema checks values against JSON Schema, and arguments against the
// stricter reading of a schema that a gate needs.
package schema

import (
	"errors"
	"fmt"
	"sync"

	"github.com/santhosh-tekuri/jsonschema/v6"

	"github.com/tollbar/tollbar/internal/text/hint"
)

// location names the schema to the compiler. Nothing is ever read from it.
const location = "tollbar:///schema.json"

const unchecked = "the schema could not be checked"

// Schema is a compiled JSON Schema. It is safe for concurrent use.
type Schema struct {
	Document any                // as it was written
	root     *jsonschema.Schema // only ever read: validators work on copies
	isFlat   bool
	idle     sync.Pool // of *validator
}

// Anything is the schema `true`.
var Anything = &Schema{Document: true, root: &jsonschema.Schema{Bool: new(true)}}

// Compile reads the Standard form of a schema, in the dialect that it declares, or else 2020-12. It fetches nothing.
// The schema may come from a caller, so it must be within the limits on size.
func Compile(document any) (*Schema, error) {
	if err := checkSize(document); err != nil {
		return nil, err
	}
	return compile(document, modern, newPatternCompiler(new(newDeadline())), func(*jsonschema.Compiler) {})
}

// CompileStrict is Compile for the policy's own schemas. They may have any size, and `format` and the content keywords
// are checked in every dialect.
func CompileStrict(document any) (*Schema, error) {
	return compile(document, modern, newPatternCompiler(nil), assertAll)
}

// compile reads a schema that declares no dialect in the given one, for which configure must set the compiler up.
func compile(
	document any, byDefault dialect, patterns *patternCompiler, configure func(*jsonschema.Compiler),
) (_ *Schema, err error) {
	if document == true {
		return Anything, nil
	}
	defer catch(&err, "the schema cannot be compiled")
	translated := standard(document, byDefault)
	build := func(compiler *jsonschema.Compiler) (*jsonschema.Schema, error) {
		compiler.DefaultDraft(jsonschema.Draft2020)
		compiler.UseLoader(jsonschema.SchemeURLLoader{}) // it knows no scheme, so nothing is fetched
		compiler.UseRegexpEngine(patterns.compile)       // a second build only reads what the first compiled
		configure(compiler)
		if err := compiler.AddResource(location, translated); err != nil {
			return nil, err
		}
		return compiler.Compile(location)
	}
	root, err := build(jsonschema.NewCompiler())
	if err != nil {
		return nil, explainCompile(err)
	}
	s := &Schema{Document: document, root: root, isFlat: isFlat(root)}
	s.idle.New = func() any { return newValidator(root) }
	if hasDynamicReference(root) {
		s.idle.New = func() any { return newDynamicValidator(build) }
	}
	return s, nil
}

func explainCompile(err error) error {
	if remote, ok := errors.AsType[*jsonschema.LoadURLError](err); ok {
		return fmt.Errorf("it needs %q, which is never fetched; copy that into $defs, or declare a standard dialect",
			hint.Clip(remote.URL, 200))
	}
	if invalid, ok := errors.AsType[*jsonschema.SchemaValidationError](err); ok {
		return fmt.Errorf("it is not valid JSON Schema: %w", explain(invalid.Err))
	}
	return errors.New(hint.Clip(err.Error(), maxMessage))
}

// Validate checks a value as the JSON Schema standard says, and no further.
func (s *Schema) Validate(value any) error { return s.validate(value, newDeadline()) }

func (s *Schema) validate(value any, d deadline) (err error) {
	if s == Anything {
		return nil
	}
	defer catch(&err, unchecked)
	v := s.idle.Get().(*validator)
	if !s.isFlat || !v.fitsFlat(s.root, value, d) { // only the guards can put a mismatch into words
		err = v.validate(value, d)
	}
	s.idle.Put(v) // not deferred, since one that was stopped is in no state to be used again
	return err
}
