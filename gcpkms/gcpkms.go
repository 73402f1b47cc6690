// Package gcpkms lets a gate sign with keys in Google Cloud KMS. It is apart
// from package tollbar so that only programs that need the client carry it.
package gcpkms

import (
	"encoding/json"
	"errors"
	"fmt"
	"net/netip"
	"net/url"
	"path/filepath"

	"google.golang.org/api/option"
	"google.golang.org/grpc"
	"google.golang.org/grpc/credentials/insecure"

	"github.com/tollbar/tollbar"
	"github.com/tollbar/tollbar/internal/setup"
	"github.com/tollbar/tollbar/internal/text/lazy"
	"github.com/tollbar/tollbar/internal/text/textfile"
)

// Enable lets a key's URI be
//
//	gcpkms://projects/P/locations/L/keyRings/R/cryptoKeys/K/cryptoKeyVersions/V?credentials=FILE
//
// With credentials=default, the client looks for Application Default
// Credentials. The key's algorithm must be EC_SIGN_P256_SHA256 or EC_SIGN_ED25519.
func Enable() tollbar.Option {
	return tollbar.Option(setup.NewOption(func(s *setup.Settings) { s.EnableKeys("gcpkms", open) }))
}

var uriSyntax = lazy.Regexp(`^gcpkms://(projects/[^/?]+/locations/[^/?]+/keyRings/[^/?]+/` +
	`cryptoKeys/[^/?]+/cryptoKeyVersions/[^/?]+)(?:\?(.*))?$`)

// parse returns the key version's name, and how to reach it. The URI must say
// whose credentials to use, so that no key signs as the machine by accident.
func parse(uri string) (name string, options []option.ClientOption, err error) {
	match := uriSyntax().FindStringSubmatch(uri)
	if match == nil {
		return "", nil, errors.New("name a key's version: " +
			"gcpkms://projects/P/locations/L/keyRings/R/cryptoKeys/K/cryptoKeyVersions/1?credentials=FILE")
	}
	query, err := url.ParseQuery(match[2])
	credentials, endpoint := query.Get("credentials"), query.Get("endpoint")
	query.Del("credentials")
	query.Del("endpoint")
	if err != nil || len(query) > 0 {
		return "", nil, errors.New("after its ?, the URI may have only credentials= and endpoint=")
	}
	if endpoint != "" {
		options = append(options, option.WithEndpoint(endpoint))
	}
	switch address, _ := netip.ParseAddrPort(endpoint); {
	case credentials == "" && address.Addr().IsLoopback(): // an emulator
		options = append(options, option.WithoutAuthentication(),
			option.WithGRPCDialOption(grpc.WithTransportCredentials(insecure.NewCredentials())))
	case credentials == "":
		return "", nil, errors.New("add ?credentials=FILE to the URI, " +
			"or ?credentials=default for Application Default Credentials")
	case credentials != "default":
		file, err := credentialsIn(credentials)
		if err != nil {
			return "", nil, err
		}
		options = append(options, file)
	}
	return match[1], options, nil
}

func credentialsIn(path string) (option.ClientOption, error) {
	if !filepath.IsAbs(path) {
		return nil, errors.New("give the credentials as an absolute path, since a gate may start in any folder")
	}
	text, err := textfile.Read(path)
	if err != nil {
		return nil, err
	}
	var file struct{ Type option.CredentialsType }
	if json.Unmarshal(text, &file) != nil || file.Type == "" {
		return nil, fmt.Errorf("%s is not a file of Google Cloud credentials", path)
	}
	return option.WithAuthCredentialsJSON(file.Type, text), nil
}
