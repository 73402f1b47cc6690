//go:build cgo

package pkcs11

import (
	"cmp"
	"context"
	"crypto"
	"crypto/elliptic"
	"crypto/rand"
	"errors"
	"fmt"
	"sync"

	"github.com/ThalesGroup/crypto11"
	"github.com/miekg/pkcs11"

	"github.com/tollbar/tollbar/internal/state/signing"
)

// wrongPINs holds each login that a token refused. It is not tried again, since a few tries lock a token.
var wrongPINs sync.Map

// signer connects again after a failure, in case the device was restarted.
type signer struct {
	place
	public crypto.PublicKey

	turn  chan struct{} // held while the module is called
	token *crypto11.Context
	key   crypto.Signer
}

func open(ctx context.Context, uri string, generate bool) (signing.Signer, error) {
	p, err := parse(uri)
	if err != nil {
		return nil, err
	}
	s := &signer{place: p, turn: make(chan struct{}, 1)}
	_, err = s.call(ctx, func() ([]byte, error) {
		err := s.connect(generate)
		if err == nil {
			s.public = s.key.Public()
		}
		return nil, errors.Join(err, ctx.Err()) // past the deadline nobody would close it
	})
	if err != nil {
		return nil, err
	}
	return s, nil
}

func (s *signer) Public() crypto.PublicKey { return s.public }

func (s *signer) Sign(ctx context.Context, message []byte) ([]byte, error) {
	return s.call(ctx, func() ([]byte, error) {
		if s.token == nil {
			if err := s.connect(false); err != nil {
				return nil, err
			}
		}
		return signing.SignWith(s.key, message)
	})
}

// call heeds a deadline, although nothing can interrupt a module.
func (s *signer) call(ctx context.Context, work func() ([]byte, error)) ([]byte, error) {
	var result []byte
	done := make(chan error, 1)
	select {
	case s.turn <- struct{}{}:
		go func() {
			var err error
			if result, err = work(); err != nil {
				s.disconnect()
			}
			<-s.turn
			done <- err
		}()
	case <-ctx.Done():
	}
	select {
	case err := <-done:
		return result, err
	case <-ctx.Done():
		return nil, fmt.Errorf("the PKCS#11 module did not answer: %w", ctx.Err())
	}
}

func (s *signer) connect(generate bool) (err error) {
	config := &crypto11.Config{Path: s.module, TokenSerial: s.serial, Pin: s.pin}
	if s.serial == "" {
		config.TokenLabel = s.label
	}
	login := [...]string{s.module, s.label, s.serial, s.pin}
	if _, refused := wrongPINs.Load(login); !refused {
		s.token, err = crypto11.Configure(config)
		if errors.Is(err, pkcs11.Error(pkcs11.CKR_PIN_INCORRECT)) {
			wrongPINs.Store(login, true)
		} else if err != nil {
			return fmt.Errorf("cannot open the token through %s: %w", s.module, err)
		}
	}
	if s.token == nil {
		return errors.New("the token refused the PIN")
	}
	found, err := s.token.FindKeyPairs(bytesOrNil(s.id), bytesOrNil(s.object))
	switch {
	case err != nil:
	case generate && len(found) > 0:
		err = errors.New("the token already has that key; leave out --generate to use it")
	case generate:
		s.key, err = s.generate()
	case len(found) == 1:
		s.key = found[0]
	default:
		err = fmt.Errorf("the token has %d key pairs that fit the URI, and must have one; --generate makes one",
			len(found))
	}
	return err
}

func (s *signer) generate() (crypto.Signer, error) {
	id := []byte(cmp.Or(s.id, rand.Text()))
	return s.token.GenerateECDSAKeyPairWithLabel(id, []byte(s.object), elliptic.P256())
}

// bytesOrNil gives nil for no value, which a search takes as any.
func bytesOrNil(text string) []byte {
	if text == "" {
		return nil
	}
	return []byte(text)
}

func (s *signer) disconnect() {
	if s.token != nil {
		_ = s.token.Close() // it reports no error
		s.token = nil
	}
}

// Close leaves a module that is stuck in a call as it is.
func (s *signer) Close() error {
	select {
	case s.turn <- struct{}{}:
		s.disconnect()
		<-s.turn
	default:
	}
	return nil
}
