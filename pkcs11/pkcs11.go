// Package pkcs11 lets a gate sign with keys in a hardware security module. It
// is apart from package tollbar because it needs cgo.
package pkcs11

import (
	"errors"
	"fmt"
	"net/url"
	"path/filepath"
	"slices"
	"strings"

	"github.com/tollbar/tollbar"
	"github.com/tollbar/tollbar/internal/policy/settings"
	"github.com/tollbar/tollbar/internal/setup"
	"github.com/tollbar/tollbar/internal/text/hint"
	"github.com/tollbar/tollbar/internal/text/lazy"
	"github.com/tollbar/tollbar/internal/text/textfile"
)

// Enable lets a key's URI be one of RFC 7512, such as
//
//	pkcs11:token=gate;object=support?module-path=/usr/lib/softhsm/libsofthsm2.so&pin-source=/run/secrets/pin
//
// The key must be ECDSA on P-256. In a build without cgo, it cannot sign.
func Enable() tollbar.Option {
	return tollbar.Option(setup.NewOption(func(s *setup.Settings) { s.EnableKeys("pkcs11", open) }))
}

// place is where a key is, and how to get in.
type place struct {
	module, label, serial, pin string
	object, id                 string
}

var (
	attributes = []string{"token", "serial", "object", "id", "module-path", "pin-source", "pin-value"}
	// Tools print these with every URI. They describe the token or key, and choose nothing.
	descriptions = []string{"model", "manufacturer", "type"}

	oneVariable = lazy.Regexp(`^\$\{\w+\}$`)
)

func parse(uri string) (p place, err error) {
	values := map[string]string{}
	isSeparator := func(r rune) bool { return strings.ContainsRune(";?&", r) }
	for pair := range strings.FieldsFuncSeq(strings.TrimPrefix(uri, "pkcs11:"), isSeparator) {
		name, value, _ := strings.Cut(pair, "=")
		if !slices.Contains(attributes, name) && !slices.Contains(descriptions, name) {
			return p, fmt.Errorf("the URI's attribute %.20q is not supported%s", name, hint.Choices(name, attributes))
		}
		if values[name], err = url.PathUnescape(value); err != nil {
			return p, fmt.Errorf("the URI's %s has a %% that starts no escape; write it as %%25", name)
		}
	}
	p = place{
		module: values["module-path"], label: values["token"], serial: values["serial"], object: values["object"],
		id: values["id"],
	}
	if p.module == "" || p.label+p.serial == "" || p.object+p.id == "" {
		return p, errors.New("write the URI as pkcs11:token=LABEL;object=LABEL?module-path=FILE&pin-source=FILE")
	}
	pinFile := strings.TrimPrefix(strings.TrimPrefix(values["pin-source"], "file:"), "//")
	if !filepath.IsAbs(p.module) || pinFile != "" && !filepath.IsAbs(pinFile) {
		return p, errors.New("give module-path and pin-source as absolute paths, since a gate may start in any folder")
	}
	p.pin, err = readPIN(values["pin-value"], pinFile)
	return p, err
}

func readPIN(value, file string) (string, error) {
	switch {
	case oneVariable().MatchString(value):
		return settings.Expand(value)
	case value != "" || file == "":
		return "", errors.New("the URI is stored and recorded, so it must name the PIN and not hold it: " +
			"give pin-source=FILE, or pin-value=${VARIABLE} in single quotes")
	}
	text, err := textfile.Read(file)
	return strings.TrimRight(string(text), "\n"), err
}
